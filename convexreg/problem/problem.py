"""The frozen record of a problem: data, and a loss, a penalty and constraints as terms."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.problem import links
from convexreg.problem import loss as losses
from convexreg.problem.data import Data, Mean
from convexreg.problem.declaration import Declaration
from convexreg.problem.elastic import Elastic
from convexreg.problem.layout import Layout, lifted
from convexreg.problem.predictor import Predictor
from convexreg.problem.solution import Strength
from convexreg.problem.statement import Statement
from convexreg.terms.constraints import Constraint, LinearConstraint, nonnegativity
from convexreg.terms.smooth import Square
from convexreg.terms.sums import Sum
from convexreg.terms.term import Composite

NO_PLACES = np.zeros(0, int)


class Trees(NamedTuple):
    """The penalty and the constraints in one cvxpy variable, in the caller's units."""

    beta: cp.Variable
    penalty: Any
    constraints: list[Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """minimise  loss(eta) + lam penalty(beta)  under `constraints`, with eta = predictor(beta, level).

    `given` is the caller's data and `stated` the caller's trees. The rest is read from them, and is in terms of
    one vector, as the `layout` says. For a plain regression that vector is beta.
    """

    given: Data
    stated: Statement
    standardize: bool
    layout: Layout
    total: Declaration | None  # the weighted sum of a loss that is not the default
    declared: Statement  # in the one vector
    data: Data
    squared: bool  # whether the loss is |data.target - data.design beta|^2
    loss: Sum
    origin: Mean  # what eta, and so the level, is measured from
    spread: float  # the typical size of eta
    scale: Array  # what `standardize` multiplies the coefficients by
    penalty: Sum | None
    constraints: tuple[Constraint, ...]
    confines: tuple[Constraint, ...] = ()  # what is left of a penalty at lam = 0, or at lam = inf

    @staticmethod
    def of(given: Data, stated: Statement, standardize: bool) -> Problem:
        total = stated.loss and losses.total(stated.loss, given)
        loss = losses.read(total, given)
        layout = _layout(given, stated, total, loss)
        deviations = given.deviations if standardize else np.ones(given.p)
        data = lifted(loss.data, layout, deviations, _read_by(total, layout), loss.squared)
        origin, scale = _origin(loss.origin, layout, data), inputs.frozen(layout.spread(deviations, 1.0))
        declared = stated.packed(layout, total, partial(_eta_as_matrix, data, origin, total))
        penalty = declared.penalty.terms if declared.penalty else None
        penalty = penalty.scaled(scale) if penalty and standardize else penalty
        of_loss = data, loss.squared, loss.terms, origin, loss.spread
        return Problem(
            given, stated, standardize, layout, total, declared, *of_loss, scale, penalty, declared.rules(scale)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem.of, (self.given, self.stated, self.standardize)

    def changed(self, data: Data | None = None, standardize: bool | None = None, **functions: Any) -> Problem:
        """This problem with other parts. Only the new `functions` are called, and they are called now."""
        given = data or self.given
        standardize = self.standardize if standardize is None else standardize
        return Problem.of(given, self.stated.changed(given, **functions), standardize)

    def restated(self, stated: Statement) -> Problem:
        return Problem.of(self.given, stated, self.standardize)

    def on_rows(self, rows: Array) -> Problem:
        """The problem on some rows, which may repeat. Each takes its whole term of the loss along."""
        given = self.given.subset(rows)
        return Problem.of(given, self.stated.on_rows(rows, given.rows.y), self.standardize)

    def restricted(self, *rules: Constraint) -> Problem:
        """The loss alone, with `rules` in the penalty's place."""
        declared = self.declared._replace(penalty=None)
        return replace(self, declared=declared, penalty=None, confines=rules)

    def on_columns(self, columns: Array) -> Problem:
        """Least squares with a separable penalty, with the other coefficients held at 0. It keeps no declaration."""
        assert self.as_ridge is not None and self.penalty is not None
        if len(columns) == self.data.p:
            return self
        data = replace(self.data, kept=None).narrowed(columns)
        penalty = Sum(self.penalty.separable.take(columns))
        bounds = (nonnegativity(len(columns)),) if self.nonneg else ()
        return replace(self, data=data, scale=self.scale[columns], penalty=penalty, constraints=bounds)

    @cached_property
    def compressed(self) -> Problem:
        """Least squares in at most p + 1 rows, with the same loss at every point."""
        design, target = self.data.compressed
        if design is self.data.design:
            return self
        data = replace(self.data, design=design, target=target, kept=None)
        return replace(self, data=data, loss=Sum.of_squares(target))

    def declare(self, strength: Strength) -> cp.Problem:
        """The definition: the problem as a person would write it."""
        total = self.total or (self.given.kept and losses.total(None, self.given))
        scale = self.layout.coef(self.scale) if self.standardize else None
        return self.stated.problem(self.given, self.layout, total, scale, strength)

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """What routes have worked out about this problem. The checker never reads it."""
        return {}

    @cached_property
    def predictor(self) -> Predictor:
        data = self.data
        return Predictor(data.design, None if self.squared else np.sqrt(data.observed[1]), data.intercept)

    @cached_property
    def unpenalised(self) -> Problem:
        """At lam = 0 all that is left of the penalty is where it is defined."""
        return self if self.penalty is None else self.restricted(*self.penalty.domain)

    @cached_property
    def loss_squared(self) -> Problem | None:
        """The problem with the square of this loss, where that is least squares. Its y is less the origin."""
        if self.smooth or not self.layout.is_plain or not self.loss.is_strictly_convex or self.loss.constant:
            return None
        (norm,) = self.loss.terms
        squares = Composite(Square(np.full(self.data.n, norm.function.weights[0] ** 2)), norm.argument)
        if (data := losses.as_least_squares(self.given, replace(self.loss, others=(squares,)))) is None:
            return None
        _, squared, loss, origin, spread = losses.of_squares(data)
        stated, declared = self.stated._replace(loss=None), self.declared._replace(loss=None)
        statement = {"given": data, "stated": stated, "declared": declared, "total": None}
        return replace(self, **statement, data=data, squared=squared, loss=loss, origin=origin, spread=spread)  # type: ignore[arg-type]

    @cached_property
    def allows_zero(self) -> bool:
        """Whether beta = 0 meets the constraints."""
        values = [(rule.value(np.zeros(self.data.p)), rule.equality) for rule in self.constraints]
        return all(np.all(value == 0 if equality else value <= 0) for value, equality in values)

    @property
    def rules(self) -> tuple[Constraint, ...]:
        return self.constraints + self.confines

    @cached_property
    def typical_eta(self) -> float:
        """The typical size of an entry of the predictor, which for squared loss holds the weights."""
        return self.spread * (self.data.total / len(self.data.target)) ** 0.5 if self.squared else self.spread

    @cached_property
    def declared_loss(self) -> Any:
        """The weighted loss as the user wrote it, on the rows of positive weight."""
        return losses.packed(self.total or losses.total(None, self.given))[0]

    @cached_property
    def trees(self) -> Trees:
        beta = cp.Variable(self.data.p, name="beta")
        return Trees(beta, *self.declared.at(beta, self.scale if self.standardize else None))

    # What the problem offers. Tools ask for these, and never for a method's name.

    @property
    def has_intercept(self) -> bool:
        """Not where the loss would ignore it, as Cox's does."""
        return self.given.intercept and not (self.layout.ignores_shifts and self.layout.tasks == 1)

    @property
    def smooth(self) -> bool:
        """Whether the loss has a gradient and a Hessian everywhere."""
        return self.loss.has_curvature

    @cached_property
    def nonneg(self) -> bool:
        """Whether the constraints say beta >= 0 and no more."""
        if len(self.constraints) != 1 or not isinstance(rule := self.constraints[0], LinearConstraint):
            return False
        A, b = rule.argument.A, rule.argument.b
        in_order = rule.argument.reads_one_entry_a_row and np.array_equal(A.indices, np.arange(self.data.p))
        return bool(in_order and not rule.equality and (A.data == -1).all() and not np.any(b))

    @cached_property
    def separable(self) -> Elastic | None:
        """The weights of P, where it is  sum l1_j |b_j| + l2_j b_j^2  and the only constraint is beta >= 0."""
        if self.confines or (self.constraints and not self.nonneg):
            return None
        if (P := self.penalty) is None:
            return Elastic(np.zeros(self.data.p), np.zeros(self.data.p), self.nonneg)
        return Elastic(P.separable.high, P.separable.l2, self.nonneg) if P.is_elastic_net else None

    @cached_property
    def as_ridge(self) -> Elastic | None:
        """Those weights, where the fit is a ridge fit on its active columns, and so has a hat matrix."""
        return self.separable if self.squared and self.layout.is_plain else None

    @cached_property
    def has_knots(self) -> bool:
        """Whether the path is known to be piecewise linear in lam."""
        return self.as_ridge is not None and bool(self.as_ridge.l1.any()) and not self.as_ridge.l2.any()

    @property
    def is_rational(self) -> bool:
        """Whether exact arithmetic can solve it."""
        return self.as_ridge is not None and self.data.kept is not None

    @cached_property
    def mean(self) -> Callable[[Array], Array] | None:
        """The inverse link, where the loss shows one."""
        if self.declared.loss is None:
            return np.asarray
        if links.is_multinomial(self.loss, self.layout.tasks):
            return links.softmax
        bare, y = losses.total(self.stated.loss, self.given, with_offset=False), self.given.observed[0]
        is_plain = not bare.further and bare.variable.shape == y.shape
        return links.inverse_link(losses.packed(bare)[0], y.ravel()) if is_plain else None

    # Values at a point.

    def intercept_of(self, coefs: Array, levels: Any) -> Any:
        if not self.has_intercept:
            return np.zeros(coefs.shape[:-1] + self.layout.shape[1:])
        if not self.layout.is_stacked:
            return self.origin.value + levels - coefs @ self.data.x_mean.value
        layout, means = self.layout, self.given.x_mean.value
        origin = np.reshape(self.origin.value[: layout.tasks], layout.shape[1:])
        found = origin + layout.every_level(coefs) - np.tensordot(layout.coef(coefs), means, (coefs.ndim - 1, 0))
        return found - found.mean(axis=-1, keepdims=True) if layout.ignores_shifts else found

    def penalty_at(self, coefs: Array) -> Any:
        value = np.zeros(coefs.shape[:-1]) if self.penalty is None else self.penalty.value(coefs)
        return value if coefs.ndim > 1 else float(value)

    def relative(self, change: Array, coef: Array) -> float:
        """The size of a change in the coefficients, next to y or to the largest term of the fit."""
        fit = max(self.spread * self.data.total**0.5, np.abs(coef * self.data.norms).max())
        return max(float(np.abs(change * self.data.lengths).max() / fit), inputs.EPS / 2)

    def eta(self, coef: Array, level: float) -> Array:
        """The linear predictor on the rows of positive weight, less the origin."""
        fit = self.data.design.predict_sparsely(coef)
        return (fit if self.data.rows.weights is None else fit / np.sqrt(self.data.observed[1])) + level

    def loss_at(self, coef: Array, level: float) -> float:
        if not self.squared:
            with np.errstate(over="ignore"):
                return float(self.loss.value(self.eta(coef, level)))
        residual = self.data.target - self.data.design.predict_sparsely(coef)
        return float(residual @ residual + self.data.total * level**2)


def _layout(given: Data, stated: Statement, total: Declaration | None, loss: losses.Loss) -> Layout:
    shape, variables = stated.shape(given), stated.further(total)
    if given.offset is not None and total is None and given.offset.shape != given.rows.y.shape:
        raise InputError(f"offset must have the shape of y, {given.rows.y.shape}.")
    if stated.loss and stated.loss.further:
        stated.require_own_rows(stated.loss, total)
    has_own = bool(total and (total.further or total.trees[1:]))
    if len(shape) == 1 and not has_own and (loss.squared or not loss.terms.is_coupled):
        return Layout(shape, variables=variables)
    ignores_shifts = not has_own and loss.terms.ignores_shifts
    has_levels = given.intercept and not loss.squared  # centring finds those of squared loss
    return Layout(shape, True, (math.prod(shape[1:]) - ignores_shifts) * has_levels, variables, ignores_shifts)


def _read_by(total: Declaration | None, layout: Layout) -> Array:
    """The places of the further variables that the loss reads."""
    places = [layout.further.free_places(variable) for variable in total.further] if total else []
    return np.concatenate(places) if places else NO_PLACES


def _origin(origin: Mean, layout: Layout, data: Data) -> Mean:
    """For a stacked design, with an entry for each of its rows."""
    if not layout.is_stacked:
        return origin
    rows, more = len(data.design.ones), data.design.extra.shape[0]
    return Mean(*(np.pad(np.tile(part * np.ones(layout.tasks), rows), (0, more)) for part in origin))


def _eta_as_matrix(data: Data, origin: Mean, total: Any) -> tuple[Array, Array]:
    """A and b, with eta = A x + b."""
    rows = total.variable.size
    return (data.design.dense() / np.sqrt(data.observed[1])[:, None])[:rows], origin.value[:rows]
