"""Other problems that an answer may have solved by mistake."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg import penalties
from convexreg.inputs import Array
from convexreg.model.candidate import as_point
from convexreg.model.model import Model
from convexreg.problem.data import prepare
from convexreg.problem.elastic import Elastic
from convexreg.verify.audit.causes import Cause
from convexreg.verify.audit.factors import known_factor
from convexreg.verify.audit.measures import Measures

ROUGH_FACTOR = 3e-3  # how well a solver at its default tolerance shows the strength that it used
FEWEST_TELLING = 3  # non-zero coefficients; fitted strengths can explain fewer by chance


class Alternative(NamedTuple):
    """A problem, and the answer as that problem would read it. `words` follow "It is optimal with"."""

    cause: Cause
    words: str
    model: Model
    coef: Array
    intercept: Any = None


def alternatives(answer: Measures) -> list[Alternative]:
    """Those that apply, with the other choice of `standardize` first."""
    if answer.model.problem.given.kept is None:  # a Dask array's rows are gone
        return []
    builders = (
        other_standardization,
        standardized_coefficients,
        intercept_added,
        intercept_omitted,
        intercept_penalized,
        weights_ignored,
        sign_constraint,
    )
    found = [build(answer) for build in builders]
    return [other._replace(coef=as_point(other.model, answer.strength, other.coef)) for other in found if other]


def other_standardization(answer: Measures) -> Alternative:
    model = answer.model.replace(standardize=not answer.model.standardize)
    columns = "standardised" if model.standardize else "unstandardised"
    return Alternative(Cause.standardization, f"the penalty on {columns} columns", model, answer.coef, answer.intercept)


def standardized_coefficients(answer: Measures) -> Alternative:
    model = answer.model.replace(standardize=True)
    coef = answer.coef / model.problem.scale
    return Alternative(Cause.standardization, "its coefficients read as those of standardised columns", model, coef)


def intercept_added(answer: Measures) -> Alternative | None:
    if answer.model.problem.given.intercept:
        return None
    model = _on_other_data(answer.model, answer.model.weights, intercept=True)
    words = "an intercept, which the model lacks"
    return Alternative(
        Cause.intercept_added, words, model, answer.coef, answer.intercept if np.any(answer.intercept) else None
    )


def intercept_omitted(answer: Measures) -> Alternative | None:
    if not answer.model.intercept or np.any(answer.intercept):
        return None
    model = _on_other_data(answer.model, answer.model.weights, intercept=False)
    return Alternative(Cause.intercept_omitted, "no intercept", model, answer.coef)


def intercept_penalized(answer: Measures) -> Alternative | None:
    problem, P = answer.model.problem, answer.model.problem.as_ridge
    if not answer.model.intercept or problem.data is not problem.given:
        return None
    if P is None or P.nonneg or not P.penalised.any():
        return None

    mix = _as_mix(P, problem.scale)
    l1_weights = np.append(mix.l1_weights * problem.scale, 1)
    l2_weights = np.append(mix.l2_weights * problem.scale**2, 1)
    penalty = penalties.elastic_net(mix.l1_ratio, l1_weights, l2_weights)

    X, y, weights = problem.given.rows
    ones = np.ones((len(y), 1))
    with_ones = sp.hstack([X, ones]) if sp.issparse(X) else np.hstack([X, ones])
    model = Model(with_ones, y, penalty, intercept=False, weights=weights, offset=answer.model.offset)

    intercept = answer.intercept
    if intercept is None:
        intercept = _best_penalised_intercept(answer, mix.l1_ratio)
    words = "the intercept penalised like a coefficient"
    return Alternative(Cause.intercept_penalized, words, model, np.append(answer.coef, intercept))


def _best_penalised_intercept(answer: Measures, r: float) -> float:
    """argmin_a  W (a - the best free intercept)^2 + lam (r |a| + (1 - r) a^2)."""
    problem = answer.model.problem
    W = problem.data.total
    lam = answer.optimum.lam if answer.optimum.lam < math.inf else 0.0
    correlation = 2 * W * problem.intercept_of(answer.coef, 0.0)
    return np.sign(correlation) * max(abs(correlation) - lam * r, 0) / (2 * W + 2 * lam * (1 - r))


def weights_ignored(answer: Measures) -> Alternative | None:
    if answer.model.weights is None:
        return None
    model = _on_other_data(answer.model, None, answer.model.problem.given.intercept)
    return Alternative(Cause.weights_ignored, "all rows weighted alike", model, answer.coef, answer.intercept)


def sign_constraint(answer: Measures) -> Alternative | None:
    if answer.model.problem.constraints or answer.coef[answer.model.problem.layout.coefs].min() < 0:
        return None
    model = answer.model.replace(constraints=penalties.nonnegative)
    return Alternative(Cause.sign_constraint, "the constraint beta >= 0", model, answer.coef, answer.intercept)


def _on_other_data(model: Model, weights: Array | None, intercept: bool) -> Model:
    data = prepare(model.X, model.y, weights, intercept, model.problem.given.labels, model.offset, model.classes)
    return Model.of(model.problem.changed(data=data))


class Mix(NamedTuple):
    """P = r sum_j v_j |b_j| + (1 - r) sum_j u_j b_j^2 on the scaled columns, with v and u of one mean."""

    l1_ratio: float
    l1_weights: Array
    l2_weights: Array


def _as_mix(P: Elastic, scale: Array) -> Mix:
    l1, l2 = P.l1 / scale, P.l2 / scale**2
    r = float(l1.sum() / (l1.sum() + l2.sum()))
    if r == 0:
        return Mix(r, l2, l2)
    if r == 1:
        return Mix(r, l1, l1)
    return Mix(r, l1 / r, l2 / (1 - r))


def best_mix(answer: Measures, model: Model) -> tuple[Alternative, float] | None:
    """The elastic net on `model`, and its lam, that best explain the gradients of the non-zero coefficients."""
    P, scale, coef = model.problem.separable, model.problem.scale, answer.coef
    active = np.flatnonzero(coef)
    if not model.problem.layout.is_plain:
        return None
    if not model.problem.smooth or P is None or not P.penalised.any() or len(active) < FEWEST_TELLING:
        return None

    # Least squares on  -gradient_j = lam1 v_j sign(b_j) + 2 lam2 u_j b_j.
    own = _as_mix(P, scale)
    slopes = np.column_stack([own.l1_weights * np.sign(coef), 2 * own.l2_weights * scale * coef])
    correlations = -answer.certificate.balance.gradient / scale
    lam1, lam2 = np.linalg.lstsq(slopes[active], correlations[active], rcond=None)[0].clip(0)
    lam = float(lam1 + lam2)
    if lam == 0:
        return None

    words = f"{lam1:.6g} on the l1 term and {lam2:.6g} on the l2 term (l1_ratio {lam1 / lam:.4g})"
    if not answer.strength.ball:
        words += _factor_in_words(model, "l1", lam1, own.l1_ratio * answer.strength.value)
        words += _factor_in_words(model, "l2", lam2, (1 - own.l1_ratio) * answer.strength.value)
    mixed = model.replace(penalty=penalties.elastic_net(lam1 / lam, own.l1_weights, own.l2_weights))
    return Alternative(Cause.other_l1_ratio, words, mixed, coef), lam


def _factor_in_words(model: Model, term: str, found: float, asked: float) -> str:
    if not (found and asked):
        return ""
    factor = known_factor(model, found / asked, ROUGH_FACTOR)
    return f"; the {term} term is yours times {factor}" if factor else ""
