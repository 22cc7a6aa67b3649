"""Why an answer is not optimal. A cause is named only when the answer passes under it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg import penalties
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.problem import data as dataset
from convexreg.problem.elastic import Elastic
from convexreg.problem.solution import Strength
from convexreg.verify.audit.measures import Measures, implied_lam
from convexreg.verify.audit.tolerance import intercept_fits, optimum, unrounded


class Cause(StrEnum):
    none = "none"
    not_converged = "not_converged"
    other_lambda = "other_lambda"
    other_l1_ratio = "other_l1_ratio"
    standardization = "standardization"
    intercept_omitted = "intercept_omitted"
    intercept_added = "intercept_added"
    intercept_penalized = "intercept_penalized"
    wrong_intercept = "wrong_intercept"
    weights_ignored = "weights_ignored"
    sign_constraint = "sign_constraint"
    refitted = "refitted"
    rescaled = "rescaled"
    infeasible = "infeasible"
    unknown = "unknown"


class Story(NamedTuple):
    """Another problem that the answer may have solved."""

    cause: Cause
    words: str
    model: Model
    coef: Array
    intercept: float | None


def known_factor(model: Model, ratio: float, within: float) -> str | None:
    """A name for `ratio`, if it is one of the factors by which packages differ."""
    data = model.problem.data
    n, sd = data.n, float(np.linalg.norm(data.target)) / math.sqrt(data.total) or 1.0
    factors = {"2": 2, "2n": 2 * n, "n": n, "2W": 2 * data.total, "W": data.total, "sd(y)": sd}
    factors |= {
        "2 sqrt(n)": 2 * n**0.5,
        "sqrt(n)": n**0.5,
        "2n sd(y)": 2 * n * sd,
        "n/sd(y)": n / sd,
        "2n/sd(y)": 2 * n / sd,
    }
    factors |= {"2 sqrt(n(n-1))": 2 * (n * (n - 1)) ** 0.5, "sqrt(n/(n-1))": (n / max(n - 1, 1)) ** 0.5, "n/2": n / 2}
    notes = {"2": ", the convention with RSS/2, as in lars", "2n": ", scikit-learn's convention and glmnet's"}
    notes |= {"2W": ", scikit-learn's convention with weights that sum to W", "n": ", the convention with a mean loss"}
    notes |= {"n/sd(y)": ", glmnet's convention for ridge", "2 sqrt(n)": ", lars's convention for unit-length columns"}
    factors |= {f"1/({name})" if len(name) > 1 else f"1/{name}": 1 / value for name, value in factors.items() if value}
    name = min(
        (k for k, v in factors.items() if v not in (0, 1)), key=lambda k: round(abs(math.log(ratio / factors[k])), 12)
    )
    return name + notes.get(name, "") if abs(ratio / factors[name] - 1) <= within else None


def _as_mix(P: Elastic, scale: Array) -> tuple[float, Array, Array]:
    """(r, v, u) with P = r sum v |b| + (1 - r) sum u b^2 on the scaled columns, and v and u of one mean."""
    l1, l2 = P.l1 / scale, P.l2 / scale**2
    r = float(l1.sum() / (l1.sum() + l2.sum()))
    v = l1 / r if r > 0 else l2
    return r, v, l2 / (1 - r) if r < 1 else v


def _stories(model: Model, coef: Array, intercept: float | None, lam: float) -> Iterator[Story]:
    problem, data = model.problem, model.problem.given
    if data.kept is None:
        return
    X, y, w = data.rows

    def on(weights: Array | None, with_intercept: bool) -> Model:
        return Model.of(problem.changed(data=dataset.prepare(X, y, weights, with_intercept, data.labels)))

    other = model.replace(standardize=not model.standardize)
    words = f"the penalty on {'standardised' if other.standardize else 'unstandardised'} columns"
    yield Story(Cause.standardization, words, other, coef, intercept)
    words = "its coefficients read as those of standardised columns"
    yield Story(Cause.standardization, words, model.replace(standardize=True), coef / data.deviations, None)
    if not model.intercept:
        yield Story(Cause.intercept_added, "an intercept, which the model lacks", on(w, True), coef, intercept or None)
    elif not intercept:
        yield Story(Cause.intercept_omitted, "no intercept", on(w, False), coef, None)
    if model.intercept and (P := problem.as_ridge) and problem.data is data and P.penalised.any() and not P.nonneg:
        (r, v, u), ones = _as_mix(P, problem.scale), np.ones((len(y), 1))
        if intercept is None:  # the best penalised intercept for these coefficients
            free = 2 * data.total * problem.intercept_of(coef, 0.0)
            intercept = np.sign(free) * max(abs(free) - lam * r, 0) / (2 * data.total + 2 * lam * (1 - r))
        v, u = np.append(v * problem.scale, 1), np.append(u * problem.scale**2, 1)
        wider = sp.hstack([X, ones]) if sp.issparse(X) else np.hstack([X, ones])
        charged = Model(wider, y, penalties.elastic_net(r, v, u), intercept=False, weights=w)
        yield Story(
            Cause.intercept_penalized,
            "the intercept penalised like a coefficient",
            charged,
            np.append(coef, intercept),
            None,
        )
    if w is not None:
        yield Story(Cause.weights_ignored, "all rows weighted alike", on(None, model.intercept), coef, None)
    if model.constraints is None and coef.min() >= 0:
        yield Story(
            Cause.sign_constraint,
            "the constraint beta >= 0",
            model.replace(constraints=penalties.nonnegative),
            coef,
            None,
        )


def _other_mix(audit: Measures, model: Model) -> tuple[Story, float] | None:
    """The l1 and l2 strengths on `model` that best explain the gradients of the non-zero coefficients."""
    coef, P, scale, used = audit.coef, model.problem.separable, model.problem.scale, np.flatnonzero(audit.coef)
    if not model.problem.smooth or P is None or not P.penalised.any() or len(used) < 3:
        return None
    r, v, u = _as_mix(P, scale)
    terms = np.column_stack([v * np.sign(coef), 2 * u * scale * coef])[used]
    lams = np.linalg.lstsq(terms, -(audit.certificate.balance.gradient / scale)[used], rcond=None)[0].clip(0)
    if not lams.any():
        return None
    words = f"{lams[0]:.6g} on the l1 term and {lams[1]:.6g} on the l2 term (l1_ratio {lams[0] / lams.sum():.4g})"
    for name, got, share in zip(("l1", "l2"), lams, (r, 1 - r), strict=True):
        own = 0.0 if audit.strength.ball else share * audit.strength.value
        if got and own and (factor := known_factor(model, got / own, 3e-3)):
            words += f"; the {name} term is yours times {factor}"
    mixed = model.replace(penalty=penalties.elastic_net(lams[0] / lams.sum(), v, u))
    return Story(Cause.other_l1_ratio, words, mixed, coef, None), float(lams.sum())


def _distance(story: Story, strength: Strength) -> float:
    """From the optimum of the story's problem, on columns of one length."""
    best, norms = optimum(story.model, strength).coef, story.model.problem.data.norms
    return float(np.linalg.norm((story.coef - best) * norms) / (np.linalg.norm(best * norms) + 1e-300))


def diagnose(audit: Measures) -> tuple[Cause, str]:
    model, coef, strength, tol = audit.model, audit.coef, audit.strength, audit.tol
    # A solver that solved another problem did so to its own tolerance, which may be looser.
    enough = max(tol, min(0.02 * audit.violation, 0.02))
    asked = f"{'t' if strength.ball else 'lam'}"

    def miss(story: Story, at: Strength) -> float:
        if not (at.value >= 0 and intercept_fits(story.model, story.coef, story.intercept, 100 * enough)):
            return math.inf
        return unrounded(story.model, story.coef, at, tol)[1].worst

    def told(story: Story, worst: float, more: str = "") -> tuple[Cause, str]:
        nearly = "optimal" if worst <= tol else f"optimal to within {worst:.1e}"
        return story.cause, f"It is {nearly} {'with ' * bool(story.words)}{story.words}{more}."

    def elsewhere(story: Story, lam: float) -> tuple[str, bool]:
        """Words for another strength, and whether it differs by a well-known factor."""
        value = story.model.problem.penalty_at(story.coef) if strength.ball else lam
        if not (0 < value < math.inf and strength.value > 0):
            return f"at {asked} = {value:.6g}", False
        factor = (
            known_factor(model, value / strength.value, max(10 * tol, 3e-3 * (enough > tol)))
            if story.coef.any()
            else None
        )
        at = f"at {value / strength.value:.6g} times your {asked}" + ("" if story.coef.any() else " and above")
        return at + (f"; that is {factor}" if factor else f" ({asked} = {value:.6g})"), bool(factor)

    stories = list(_stories(model, coef, audit.intercept, audit.optimum.lam if audit.optimum.lam < math.inf else 0.0))
    if audit.violation > tol and audit.certificate.primal_feasibility > tol:
        return (Cause.infeasible, f"It is outside the ball or a constraint: P is {model.problem.penalty_at(coef):.8g}.")
    same = Story(Cause.other_lambda, "", model, coef, audit.intercept)
    moved, (where, known) = (miss(same, Strength(False, audit.implied_lam)), elsewhere(same, audit.implied_lam))
    moved = moved if moved <= 0.1 * audit.violation and audit.violation > 3 * tol else math.inf
    misses = [miss(story, strength) for story in stories]
    fitting = [
        i
        for i, worst in enumerate(misses)
        if worst <= enough and (worst < 0.1 * audit.violation or audit.violation <= tol)
    ]
    if moved <= enough and (known or not fitting or moved < 0.01 * min(misses) > 0.01 * tol):
        return told(same, moved, where)
    if fitting:
        first = min(fitting, key=lambda i: max(misses[i], tol))
        return told(stories[first], misses[first])
    if audit.violation <= tol:
        return (
            Cause.wrong_intercept,
            f"The coefficients are optimal, but the intercept should be {audit.optimum.intercept:.8g}.",
        )
    for story in stories:
        lam = implied_lam(story.model, story.coef)
        where, known = elsewhere(story, lam)
        # A free lam can explain a few coefficients by chance.
        if (known or np.count_nonzero(coef) > 2) and (worst := miss(story, Strength(False, lam))) <= (
            enough if known else tol
        ):
            return told(story, worst, f", {where}")
    for base in (same, *stories[:1]):
        if mix := _other_mix(audit, base.model):
            worst = miss(mix[0], Strength(False, mix[1]))
            if worst <= max(tol, enough / 4) and worst < 0.01 * audit.violation:
                return told(mix[0], worst) if base is same else told(base, worst, f", and {mix[0].words}")
    # A solver at its default tolerance may break every audit, yet sit right beside one optimum.
    for story in stories:
        if (apart := _distance(story, strength)) <= min(0.03, 0.1 * _distance(same, strength)):
            return story.cause, f"It has not converged, but it is within {apart:.1e} of the optimum with {story.words}."
    return _unfinished(audit)


def _unfinished(audit: Measures) -> tuple[Cause, str]:
    """Causes that are no other convex problem's solution."""
    coef, best, balance, tol = audit.coef, audit.optimum.coef, audit.certificate.balance, audit.tol
    used = coef != 0
    if used.any() and (np.abs(balance.gradient) <= 100 * tol * np.abs(balance.penalty))[used].all():
        return Cause.refitted, "Its non-zero coefficients are the unpenalised fit on their columns."
    factor = coef @ best / (best @ best) if best.any() else 0.0
    if used.sum() > 1 and np.abs(coef - factor * best).max() <= 1e-3 * abs(factor - 1) * np.abs(best).max():
        return Cause.rescaled, f"It is {factor:.6g} times the optimum."
    problem = audit.model.problem
    possible = problem.loss_at(0 * coef, audit.optimum.level) - audit.optimum.objective
    left = audit.suboptimality * abs(audit.optimum.objective) / possible if possible > 0 else math.inf
    # A coordinate descent that stops early leaves its last coordinate exactly stationary.
    mid_sweep = left < 1 and (audit.violations[used] < 1e-7).any()
    if left < 0.01 or mid_sweep:
        return Cause.not_converged, (
            f"It stopped short on this very problem: its objective is {audit.suboptimality:.1e} too high. Tighten the "
            "solver's tolerance, and fit at this strength: do not interpolate along a path."
        )
    binary = problem.squared and problem.data.kept and np.isin(audit.model.y, (0, 1)).all()
    return Cause.unknown, "None of the known mistakes explains it." + " y is 0 or 1: was the loss logistic?" * bool(
        binary
    )
