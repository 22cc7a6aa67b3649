"""Certified fits along a range of strengths."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from convexreg import inputs
from convexreg.certify import separable
from convexreg.certify.certificate import TOLERANCE
from convexreg.errors import InputError, UnboundedError
from convexreg.inputs import Array
from convexreg.problem.records import Strength
from convexreg.report import Report, Table
from convexreg.routes import table as routing
from convexreg.routes.active_set import reference
from convexreg.routes.conic import loss_blocks
from convexreg.routes.conic.frame import pattern

if TYPE_CHECKING:
    from convexreg.model.fit import Fit
    from convexreg.model.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Path(Report):
    """Fits at `lams`, one to a row of `coefs`; `residuals` holds each one's largest KKT residual."""

    model: Model
    lams: Array
    coefs: Array
    levels: Array
    residuals: Array
    complete: bool = False  # whether the points are all the knots

    def __post_init__(self) -> None:
        for array in (self.lams, self.coefs, self.levels, self.residuals):
            inputs.frozen(array)

    def __len__(self) -> int:
        return len(self.lams)

    @cached_property
    def ts(self) -> Array:
        problem = self.model.problem
        if problem.elastic:
            return inputs.frozen(problem.elastic.value(self.coefs))
        return inputs.frozen(np.array([problem.penalty_at(coef) for coef in self.coefs]))

    @cached_property
    def intercepts(self) -> Array:
        return inputs.frozen(self.model.problem.intercept_of(self.coefs, self.levels) * self.model.intercept + 0.0)

    @cached_property
    def knots(self) -> Array | None:
        """Each lam > 0 at which the active set changes, falling; None where they are not known exactly."""
        if self.complete:
            return self.lams[self.lams > 0]
        whole = self.model.path() if _piecewise_linear(self.model) else self
        return whole.knots if whole.complete else None

    def at(self, *, lam: Any = None, t: Any = None, s: Any = None) -> Fit:
        """The fit at any strength, on or between the points. It is solved, not interpolated."""
        return self.model.solve(lam=lam, t=t, s=s)

    def events(self) -> list[str]:
        """Which columns enter (+) and leave (-) at each knot, as lam falls through it."""
        names, active = self.model.names, self.coefs != 0
        below = active | np.vstack([active[1:], active[-1:]])
        above = active | np.vstack([active[:1], active[:-1]])
        return [
            " ".join(
                [f"-{names[j]}" for j in np.flatnonzero(up & ~on)]
                + [f"+{names[j]}" for j in np.flatnonzero(down & ~on)]
            )
            for up, on, down in zip(above, active, below, strict=True)
        ]

    def _parts(self) -> Iterator[str | Table]:
        names = self.model.names if len(self.model.names) <= 6 else ()
        yield f"{len(self)} certified fits; largest KKT residual {self.residuals.max():.1e}."
        columns = [self.lams, self.ts, *(self.coefs.T if names else [np.count_nonzero(self.coefs, axis=1)])]
        header = ["lam", "t", *(names or ["non-zero"])]
        if self.complete:
            header, columns = [*header, "change"], [*columns, self.events()]
        yield Table(header, list(zip(*columns, strict=True)))


def _piecewise_linear(model: Model) -> bool:
    P = model.problem.elastic
    return P is not None and bool(P.l1.any()) and not P.l2.any()


def default_lams(model: Model) -> Array:
    """A falling geometric grid from lambda_max or, where that is infinite, from a strong lam."""
    problem, top = model.problem, model.lambda_max
    count = 100 if problem.elastic else 30
    if top == 0:
        return np.zeros(1)
    if top < math.inf:
        return top * np.geomspace(1, 1e-4 if problem.data.n > problem.data.p else 1e-2, count)
    # Where the penalty costs as much as the loss, for the widest and the narrowest column.
    size, pull = (a[:-1] for a in loss_blocks.units(problem))
    natural = size * problem.scale

    def cost(cap: float) -> float:
        for point in np.multiply.outer(4.0 ** -np.arange(30), np.abs(pattern(cap / problem.scale))):
            if 0 < (change := abs(problem.penalty_at(point) - problem.penalty_at(point / 2))) < math.inf:
                return change  # the first point inside the penalty's domain
        return 1.0

    costs = sorted([cost(natural.min()), cost(natural.max())])
    return np.geomspace(1e3 * (size @ pull) / costs[0], 1e-4 * (size @ pull) / costs[1], count)


def trace(model: Model, lams: Any, ts: Any, s: Any) -> Path:
    problem = model.problem
    if problem.penalty is None:
        raise InputError("This model has no penalty, so it has no path.")
    if lams is ts is s is None:
        if problem.elastic and _piecewise_linear(model):
            return _mended(model, reference.knots(problem.data, problem.elastic), None, knots=True)
        lams = default_lams(model)
    name, given = inputs.one_of(lams=lams, ts=ts, s=s)
    values = np.atleast_1d(inputs.floats(given, name))
    if values.ndim != 1 or not len(values):
        raise InputError(f"{name} must be a list of one or more numbers.")
    key = {"lams": "lam", "ts": "t", "s": "s"}[name]
    ball = model.strength(**{key: values.min()}).ball  # the least value, or a NaN, shows any fault
    values = values * model.full_radius if name == "s" and model.full_radius else values
    inputs.require_memory(8 * len(values) * problem.data.p, f"A path of {len(values)} points")
    order = np.argsort(values if ball else -values, kind="stable")
    path = _in_order(model, ball, values[order])
    if (order[1:] > order[:-1]).all():
        return path
    back = np.argsort(order)
    return Path(model, path.lams[back], path.coefs[back], path.levels[back], path.residuals[back])


def _in_order(model: Model, ball: bool, values: Array) -> Path:
    """From the strongest penalty to the weakest, each fit starting from the one before."""
    problem, P = model.problem, model.problem.elastic
    if P and P.l1.any() and values.max() < math.inf:
        if not ball:
            return _mended(model, reference.at_lams(problem.data, P, values), None)
        found = list(reference.at_radii(problem.data, P, values))
        columns = zip(*((c.lam, c.coef, c.error, c.tied) for c in found), strict=True)
        return _mended(model, reference.Points(*map(np.array, columns)), values)
    fits, warm = [], None
    for value in values:
        strength = Strength(ball, float(value))
        try:
            answer = routing.solve(problem, strength, warm=warm)
        except UnboundedError as error:
            raise UnboundedError(f"At {strength}: {error}") from None
        fit = model.accept(answer, strength)
        fits.append((fit.lam, fit.coef, fit.level, fit.certificate.worst))
        warm = answer.candidate.witness if answer else None
    lams, coefs, levels, residuals = map(np.array, zip(*fits, strict=True))
    return Path(model, lams, coefs, levels, residuals)


def _mended(model: Model, points: reference.Points, ts: Array | None, knots: bool = False) -> Path:
    """Check all the points in a few matrix products, and solve anew each one in doubt."""
    problem, P = model.problem, model.problem.elastic
    assert P is not None
    lams, coefs = points.lams, points.coefs
    # Every row is needed for a few points; for many, the factor of X'X is far cheaper.
    data = problem.data
    design, target = data.compressed if "gram" in vars(data) else (data.design, data.target)
    finite = np.where(lams < math.inf, lams, 0.0)
    residuals = separable.stationarity(design, target, P, coefs, finite)
    if ts is not None:
        room = (ts - P.value(coefs)) / (ts + separable.TINY)
        residuals = np.maximum(residuals, np.where(lams > 0, np.abs(room), -room))
    doubtful = ~(residuals <= TOLERANCE) | (points.tied & (lams == 0) & (P.l2.any() or data.p < data.n))
    if points.tied.any() or not points.errors.max() <= 1e-11:
        doubtful |= routing.in_doubt(problem, points.errors, points.tied, np.count_nonzero(coefs, axis=1))
    for i in np.flatnonzero(doubtful):
        fit = model.solve(lam=lams[i]) if ts is None else model.solve(t=ts[i])
        moved = np.abs(data.design.predict(fit.coef - coefs[i])).max() > 1e-9 * np.abs(data.target).max()
        knots = knots and not moved and points.errors[i] < 1e-7
        if not knots or not residuals[i] <= TOLERANCE:
            lams[i], coefs[i], residuals[i] = fit.lam, fit.coef, fit.certificate.worst
    return Path(model, lams, coefs, np.zeros(len(lams)), residuals, knots and lams[-1] == 0)
