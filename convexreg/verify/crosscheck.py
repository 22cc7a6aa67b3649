"""Every route that applies to a problem, side by side."""

from __future__ import annotations

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg import closed_form, duals
from convexreg.cones.backends import CannotTake
from convexreg.cones.canonical import LOCK
from convexreg.duals import orthogonal_scale
from convexreg.errors import CertificationError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.solution import Solution, Strength
from convexreg.report import Report, Table
from convexreg.rounding import ROUNDING
from convexreg.routes import given, table

AGREEMENT = 1e-8
AS_DECLARED = "declared, raw"


class Route(NamedTuple):
    name: str
    fit: Fit
    seconds: float
    raw: bool  # a solver's own answer, which need not be accurate
    difference: float  # from the first certified route, relative


@dataclass(frozen=True, eq=False, repr=False)
class Crosscheck(Report):
    """`routes` holds each answer, and `skipped` the reason for each route that gave none."""

    routes: tuple[Route, ...]
    skipped: dict[str, str]

    @property
    def agree(self) -> bool:
        """Some route is certified, all but the raw ones are within 1e-8 of it, and plain cvxpy does no better."""
        voters = [route for route in self.routes if not route.raw]
        return any(r.fit.certificate.ok for r in voters) and self._spread <= AGREEMENT and not self._beaten

    @property
    def _spread(self) -> float:
        return float(np.max([route.difference for route in self.routes if not route.raw]))

    @property
    def _beaten(self) -> bool:
        return any(route.name == AS_DECLARED and route.difference > AGREEMENT for route in self.routes)

    def __bool__(self) -> bool:
        return self.agree

    def __getitem__(self, name: str) -> Fit:
        return {route.name: route.fit for route in self.routes}[name]

    def _parts(self) -> Iterator[str | Table]:
        names = self.routes[0].fit.model.names
        shown = np.sort(np.argsort(self.routes[0].fit.coef == 0, kind="stable")[:5])
        yield Table(
            ("route", *(names[j] for j in shown), "lam", "KKT", "certified", "ms"),
            [
                (
                    r.name,
                    *r.fit.coef[shown],
                    r.fit.lam,
                    f"{r.fit.certificate.worst:.0e}",
                    "yes" if r.fit.certificate.ok else "no",
                    f"{1e3 * r.seconds:.1f}",
                )
                for r in self.routes
            ],
        )
        yield from (f"{name}: {reason}" for name, reason in self.skipped.items())
        if self._beaten:
            yield "The routes DISAGREE: plain cvxpy finds a lower objective on the problem as declared."
        else:
            verdict = "agree" if self.agree else "DISAGREE"
            yield f"The routes {verdict}: all but the raw ones are within {self._spread:.0e}."


def crosscheck(model: Model, *, lam: Any = None, t: Any = None, s: Any = None) -> Crosscheck:
    """Solve by the reference route, exact arithmetic, closed forms and each cvxpy solver.

    Routes are compared by fitted values, objective and multiplier, which are unique even where
    the coefficients are not. The route "declared, raw" is plain cvxpy on `model.declare()`. It is
    inexact, so it disagrees only if it finds a lower objective.
    """
    strength = model.strength(lam, t, s)
    best = model.solve(lam=lam, t=t, s=s)
    solve = partial(model.solve, lam=lam, t=t, s=s)
    plans: dict[str, Callable[[], Fit]] = {}
    if model.problem.as_ridge:
        plans["reference"] = partial(solve, solver="reference")
        small = len(best.active) <= 60 and model.problem.data.n * model.problem.data.p <= 200_000
        if small and model.problem.is_rational:
            plans["exact"] = partial(solve, solver="exact")
        for name, formula in _closed_forms(model, strength).items():
            plans[name] = partial(_certified, model, strength, formula, name)
    for name in ("CLARABEL", "OSQP", "ECOS" if "ECOS" in table.installed() else "SCS"):
        plans[f"{name}, refined"] = partial(solve, solver=name)
        plans[f"{name}, raw"] = partial(solve, solver=name, refine=False)
    plans[AS_DECLARED] = partial(_as_declared, best)
    routes, skipped = [], {}
    for name, plan in plans.items():
        start = time.perf_counter()
        try:
            fit = plan()
        except CannotTake as error:
            skipped[name.split(",")[0]] = str(error)
            continue
        except CertificationError as error:
            if (fit := error.fit) is None:
                skipped[name] = str(error)
                continue
        seconds = time.perf_counter() - start
        difference = _undercut(fit, best) if name == AS_DECLARED else _difference(fit, best)
        routes.append(Route(name, fit, seconds, name.endswith("raw"), difference))
    return Crosscheck(tuple(routes), skipped)


def _as_declared(best: Fit) -> Fit:
    """Plain cvxpy's answer to `model.declare()`, with no centring, scaling or refinement."""
    model, strength = best.model, best.strength
    if strength.value == math.inf:
        raise CannotTake("cvxpy cannot state an infinite strength.")
    declared = model.problem.declare(strength)
    with LOCK, warnings.catch_warnings(action="ignore"), contextlib.suppress(cp.SolverError):
        declared.solve(solver=cp.CLARABEL)
    values = {variable.name(): variable.value for variable in declared.variables()}
    if any(value is None or not np.isfinite(value).all() for value in values.values()):
        raise CannotTake(f"Clarabel gave no answer to the unscaled problem ({declared.status or 'it failed'}).")
    point = duals.candidate(model, values["beta"], values.get("intercept"))
    lam = float(np.ravel(declared.constraints[0].dual_value)[0]) if strength.ball else strength.value
    answer = given.judged(model.problem, strength, point._replace(route=AS_DECLARED), max(lam, 0.0))
    return model.accept(answer, strength, strict=False)


def _undercut(rival: Fit, best: Fit) -> float:
    """How far an inexact answer beats `best` in the declared Lagrangian, which `best` should minimise.

    Only a lower value counts, since a rough answer is no evidence against a fine one.
    """
    if best.lam == math.inf:
        return 0.0
    declared: Any = best.model.problem.declare(Strength(False, best.lam))
    bounds = best.certificate.constraints

    def lagrangian(fit: Fit) -> float:
        for variable in declared.variables():
            variable.value = fit.coef if variable.name() == "beta" else fit.intercept
        with np.errstate(all="ignore"):
            prices = [np.sum(b.multiplier * c.expr.value) for b, c in zip(bounds, declared.constraints, strict=True)]
            return float(declared.objective.value + sum(prices))

    least, problem = lagrangian(best), best.model.problem
    # The declaration adds up uncentred terms, so its values are only so accurate.
    terms = abs(best.intercept) + np.abs(best.coef) @ np.abs(problem.data.x_mean.value)
    blur = (
        ROUNDING
        * terms
        * (best.certificate.balance.size / (problem.data.norms + 1e-300)).max()
        * problem.data.total**0.5
    )
    scale = abs(least) + 1e-6 * abs(problem.loss_at(0 * best.coef, 0.0))
    return float(np.fmax(least - lagrangian(rival) - blur, 0.0) / (scale or 1))


def _difference(fit: Fit, best: Fit) -> float:
    problem, balance = best.model.problem, best.certificate.balance
    scale = abs(best.objective) + 1e-6 * abs(problem.loss_at(0 * best.coef, 0.0))
    gaps = [abs(fit.objective - best.objective) / (scale or 1)]
    if problem.smooth:
        moved = problem.data.design.predict(fit.coef - best.coef)
        gaps.append(float(np.linalg.norm(moved) / (np.linalg.norm(problem.data.target) or 1)))
    if fit.lam != best.lam:  # a multiplier is known no better than the gradients that it balances
        felt = (np.abs(balance.penalty) / (balance.size + 1e-300)).max() if 0 < best.lam < math.inf else 1
        finite = max(fit.lam, best.lam) < math.inf
        gaps.append(abs(fit.lam - best.lam) / max(fit.lam, best.lam) * min(1e5 * felt, 1) if finite else 1)
    return float(np.max(gaps))


def _certified(model: Model, strength: Strength, formula: Callable[[], Array], name: str) -> Fit:
    point = Solution(formula() / model.problem.scale, route=name)
    return model.accept(given.judged(model.problem, strength, point), strength, strict=False)


def _closed_forms(model: Model, strength: Strength) -> dict[str, Callable[[], Array]]:
    """The formulas whose hypotheses hold, on the columns that the penalty sees."""
    problem, P, (ball, value) = model.problem, model.problem.as_ridge, strength
    assert P is not None
    if P.nonneg or problem.data.design.sparse or value == math.inf:
        return {}
    X, y = problem.data.design.dense() / problem.scale, problem.data.target
    ols, c = partial(closed_form.ols, X, y), orthogonal_scale(model)
    if not P.penalised.any():
        return {"closed form, least squares": ols}
    if not P.l1.any() and (P.l2 == problem.scale**2).all():
        if not ball:
            return {"closed form, ridge": partial(closed_form.ridge, X, y, value)}
        return {"closed form, orthonormal": lambda: closed_form.orthonormal_ridge(ols(), value)} if c else {}
    if P.l2.any() or (P.l1 != problem.scale).any():
        return {}
    forms: dict[str, Callable[[], Array]] = {}
    if c and ball:
        forms["closed form, orthonormal"] = lambda: closed_form.orthonormal_lasso(ols(), value)
    elif c:
        forms["closed form, orthonormal"] = lambda: closed_form.soft_threshold(ols(), value / (2 * c))
    lengths = np.linalg.norm(X, axis=0)
    if ball and len(lengths) == 2 and math.isclose(*lengths, rel_tol=1e-13) and np.linalg.matrix_rank(X) == 2:
        forms["closed form, two variables"] = lambda: closed_form.two_variable_lasso(ols(), value)
    return forms
