"""Every route that applies to a problem, side by side."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from convexreg.cones.backends import CannotTake
from convexreg.errors import CertificationError
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.report import Report, Table
from convexreg.routes import table
from convexreg.verify.crosscheck import formulas
from convexreg.verify.crosscheck.declared import AS_DECLARED, solve_as_declared, undercut
from convexreg.verify.crosscheck.differences import difference

AGREEMENT = 1e-8  # half the digits of a double: certified answers keep them unless X is nearly singular
MOST_EXACT_ACTIVE = 60  # past this many non-zero coefficients, exact arithmetic is too slow to wait for
MOST_EXACT_ENTRIES = 200_000  # likewise, of X
COLUMNS_SHOWN = 5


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
        certified = any(route.fit.certificate.ok for route in self.routes if not route.raw)
        return certified and self._spread <= AGREEMENT and not self._beaten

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
        yield self._table()
        for name, reason in self.skipped.items():
            yield f"{name}: {reason}"
        if self._beaten:
            yield "The routes DISAGREE: plain cvxpy finds a lower objective on the problem as declared."
        else:
            verdict = "agree" if self.agree else "DISAGREE"
            yield f"The routes {verdict}: all but the raw ones are within {self._spread:.0e}."

    def _table(self) -> Table:
        first = self.routes[0].fit
        nonzero_first = np.argsort(first.point == 0, kind="stable")
        shown = np.sort(nonzero_first[:COLUMNS_SHOWN])
        rows = []
        for route in self.routes:
            fit, certificate = route.fit, route.fit.certificate
            certified = "yes" if certificate.ok else "no"
            milliseconds = f"{1e3 * route.seconds:.1f}"
            rows.append((route.name, *fit.point[shown], fit.lam, f"{certificate.worst:.0e}", certified, milliseconds))
        names = [first.model.problem.data.names[j] for j in shown]
        return Table(("route", *names, "lam", "KKT", "certified", "ms"), rows)


def crosscheck(model: Model, *, lam: Any = None, t: Any = None, s: Any = None) -> Crosscheck:
    """Solve by the quick routes, exact arithmetic, closed forms and each cvxpy solver.

    Routes are compared by fitted values, objective and multiplier, which are unique even where
    the coefficients are not. The route "declared, raw" is plain cvxpy on `model.declare()`. It is
    inexact, so it disagrees only if it finds a lower objective.
    """
    model, strength = model.single(lam, t, s)
    best = model.at(strength)
    routes, skipped = [], {}
    for name, solve in _solvers(best).items():
        start = time.perf_counter()
        try:
            fit = solve()
        except CannotTake as error:
            solver = name.split(",")[0]  # one line serves its raw and its refined route
            skipped[solver] = str(error)
            continue
        except CertificationError as error:
            if error.fit is None:
                skipped[name] = str(error)
                continue
            fit = error.fit
        seconds = time.perf_counter() - start
        compare = undercut if name == AS_DECLARED else difference
        routes.append(Route(name, fit, seconds, name.endswith("raw"), compare(fit, best)))
    return Crosscheck(tuple(routes), skipped)


def _solvers(best: Fit) -> dict[str, Callable[[], Fit]]:
    """Each route that may apply to the problem that `best` solves, by name."""
    model, strength = best.model, best.strength
    stated: dict[str, Any] = {"t" if strength.ball else "lam": strength.value}
    solve = partial(model.solve, **stated)

    solvers: dict[str, Callable[[], Fit]] = {}
    if best.solver in (route.name for route in table.ROUTES if route.trace or route is table.KNOTS):
        solvers[best.solver] = solve
    if model.problem.as_ridge:
        solvers["reference"] = partial(solve, solver="reference")
    if _suits_exact_arithmetic(best):
        solvers["exact"] = partial(solve, solver="exact")
    for name, formula in formulas.closed_forms(model, strength).items():
        solvers[name] = partial(formulas.solve_by, formula, name, model, strength)
    for name in ("CLARABEL", "OSQP", "ECOS" if "ECOS" in table.installed() else "SCS"):
        solvers[f"{name}, refined"] = partial(solve, solver=name)
        solvers[f"{name}, raw"] = partial(solve, solver=name, refine=False)
    solvers[AS_DECLARED] = partial(solve_as_declared, model, strength)
    return solvers


def _suits_exact_arithmetic(best: Fit) -> bool:
    problem = best.model.problem
    entries = problem.data.n * problem.data.p
    return problem.is_rational and len(best.active) <= MOST_EXACT_ACTIVE and entries <= MOST_EXACT_ENTRIES
