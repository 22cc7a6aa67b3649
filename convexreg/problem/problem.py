"""The frozen record of a problem: data, and a loss, a penalty and constraints as terms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg import inputs
from convexreg.inputs import Array
from convexreg.problem import links
from convexreg.problem.data import Data, Mean, prepare
from convexreg.problem.declaration import Declarations
from convexreg.problem.elastic import Elastic
from convexreg.problem.predictor import Predictor
from convexreg.problem.solution import Strength
from convexreg.terms.constraints import Constraint, LinearConstraint, nonnegativity
from convexreg.terms.recognise import recognise
from convexreg.terms.smooth import Square
from convexreg.terms.sums import Sum
from convexreg.terms.term import Composite
from convexreg.trees import affine


class Trees(NamedTuple):
    """The penalty and the constraints in one cvxpy variable, in the caller's units."""

    beta: cp.Variable
    penalty: Any
    constraints: list[Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """minimise  loss(eta) + lam penalty(beta)  under `constraints`, with eta = predictor(beta, level).

    `given` is the caller's data and `declared` the caller's trees. The rest is read from them.
    """

    given: Data
    declared: Declarations
    standardize: bool
    data: Data  # `given`, unless a typed squared loss brings its own weights or targets
    squared: bool  # whether the loss is |data.target - data.design beta|^2
    loss: Sum
    origin: Mean  # what eta, and so the level, is measured from
    spread: float  # the typical size of eta
    scale: Array  # what `standardize` multiplies the coefficients by
    penalty: Sum | None
    constraints: tuple[Constraint, ...]
    confines: tuple[Constraint, ...] = ()  # what is left of a penalty at lam = 0, or at lam = inf

    @staticmethod
    def of(given: Data, declared: Declarations, standardize: bool) -> Problem:
        scale = inputs.frozen(given.deviations if standardize else np.ones(given.p))
        penalty = declared.penalty.terms if declared.penalty else None
        penalty = penalty.scaled(scale) if penalty and standardize else penalty
        return Problem(given, declared, standardize, *_loss(given, declared), scale, penalty, declared.rules(scale))

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem.of, (self.given, self.declared, self.standardize)

    def changed(self, data: Data | None = None, standardize: bool | None = None, **functions: Any) -> Problem:
        """This problem with other parts. Only the new `functions` are called, and they are called now."""
        given = data or self.given
        standardize = self.standardize if standardize is None else standardize
        return Problem.of(given, self.declared.changed(given, **functions), standardize)

    def on_rows(self, rows: Array) -> Problem:
        """The problem on some rows, which may repeat. Each takes its whole term of the loss along."""
        return Problem.of(self.given.subset(rows), self.declared.on_rows(rows), self.standardize)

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
        return replace(self, data=data, loss=_squared_loss(data)[2])

    def declare(self, strength: Strength) -> cp.Problem:
        """The definition: the problem as a person would write it."""
        return self.declared.problem(self.given, self.scale if self.standardize else None, strength)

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
        if self.smooth or not self.loss.is_strictly_convex or self.loss.constant:
            return None
        (norm,) = self.loss.terms
        squares = Composite(Square(np.full(self.data.n, norm.function.weights[0] ** 2)), norm.argument)
        if (data := _as_least_squares(self.given, replace(self.loss, others=(squares,)))) is None:
            return None
        declared = self.declared._replace(loss=None)
        rest = self.scale, self.penalty, self.constraints, self.confines
        return Problem(data, declared, self.standardize, *_loss(data, declared), *rest)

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
        return self.declared.total_loss(self.given)[0]

    @cached_property
    def trees(self) -> Trees:
        beta = cp.Variable(self.data.p, name="beta")
        return Trees(beta, *self.declared.at(beta, self.scale if self.standardize else None))

    # What the problem offers. Tools ask for these, and never for a method's name.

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
        return self.separable if self.squared else None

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
        return links.inverse_link(self.declared_loss, self.given.observed[0])

    # Values at a point.

    def intercept_of(self, coefs: Array, levels: Any) -> Any:
        return self.origin.value + levels - coefs @ self.data.x_mean.value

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


def _loss(given: Data, declared: Declarations) -> tuple[Data, bool, Sum, Mean, float]:
    """(data, squared, loss, origin, spread): the loss as terms, in a variable that is centred."""
    if declared.loss is None:
        return _squared_loss(given)
    tree, eta = declared.total_loss(given)
    loss = recognise(tree, eta)
    if (data := _as_least_squares(given, loss)) is not None:
        return _squared_loss(data)
    # Any origin gives the same problem. The median of the places where terms bend keeps it accurate.
    bends = links.bends(tree, eta.size)
    origin = float(np.median(bends)) if given.intercept else 0.0
    distances = np.abs(bends - origin)
    spread = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    centred = recognise(affine.translated(tree, eta, origin), eta) if origin else loss
    return given, False, centred, Mean(origin, 0.0), spread


def _squared_loss(data: Data) -> tuple[Data, bool, Sum, Mean, float]:
    loss = Sum.of_squares(data.target)
    return data, True, loss, data.y_mean, data.length / data.total**0.5 or 1.0


def _as_least_squares(given: Data, loss: Sum) -> Data | None:
    """The data for which the loss is the plain RSS, if it is  sum_i w_i (eta_i - y_i)^2  for some w and y."""
    term = loss.terms[0] if len(loss.terms) == 1 else None
    if not isinstance(term, Composite) or not isinstance(term.function, Square) or loss.constant:
        return None
    A, b = term.argument.matrix(given.n), term.argument(np.zeros(given.n))
    if not term.argument.reads_one_entry_a_row or not np.array_equal(A.indices, np.arange(given.n)):
        return None
    targets, weights = -b / A.data + 0.0, term.function.weights * A.data**2
    if all(map(np.array_equal, (targets, weights), given.observed)):
        return given
    X, y, w = given.rows
    used = slice(None) if w is None else w > 0
    y, w = y.copy(), np.zeros(len(y))
    y[used], w[used] = targets, weights
    if np.array_equal(weights, given.observed[1]):
        return given.with_response(y)
    return replace(prepare(X, y, w, given.intercept, given.labels), unrounded=(given.unrounded[0], None, None))
