"""The frozen record of a problem: data, loss, penalty and constraints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from convexreg import losses
from convexreg.declarations import expressions, inputs
from convexreg.declarations.data import Data, Mean
from convexreg.declarations.inputs import Array
from convexreg.declarations.records import Strength
from convexreg.declarations.structure import Elastic, Separable, Smooth, nonnegative
from convexreg.errors import InputError


class Trees(NamedTuple):
    """The penalty and the constraints, declared once in one variable."""

    beta: cp.Variable
    penalty: Any
    constraints: list[Any]


class LossTree(NamedTuple):
    """The loss, declared in eta - origin. The origin is the median y for a loss of the residual."""

    eta: cp.Variable
    total: Any
    origin: float
    residual: bool


@dataclass(frozen=True, eq=False)
class Problem:
    """sum_i w_i loss(eta_i, y_i) with the penalty P(scale * beta), on validated data."""

    data: Data
    penalty: Callable[[Any], Any] | None
    loss: Callable[[Any, Array], Any]
    constraints: Callable[[Any], Any] | None
    standardize: bool

    def __getstate__(self) -> dict[str, Any]:
        # Unpickled cvxpy variables keep their ids and can merge with new ones, so drop the caches.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def validate(self) -> None:
        """Declare everything now, so that a fault shows where the model is made."""
        for name in ("penalty", "loss", "constraints"):
            if not callable(given := getattr(self, name)) and (given is not None or name == "loss"):
                raise InputError(f"{name} must be a function, not {type(given).__name__}.")
        if self.elastic is None:
            _ = self.trees, self.squared or self.loss_tree

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """What routes have worked out about this problem."""
        return {}

    @cached_property
    def scale(self) -> Array:
        return inputs.frozen(self.data.deviations if self.standardize else np.ones(self.data.p))

    @property
    def squared(self) -> bool:
        return self.loss is losses.squared

    @property
    def smooth(self) -> bool:
        return self.squared or isinstance(self.loss, Smooth)

    @cached_property
    def elastic(self) -> Elastic | None:
        """The weights of P, where this is least squares, ridge, a lasso or an elastic net."""
        P, zero = self.penalty, np.zeros(self.data.p)
        if not self.squared or self.constraints not in (None, nonnegative):
            return None
        if P is None:
            return Elastic(zero, zero, self.constraints is not None)
        if not isinstance(P, Separable):
            return None
        v, u = (1.0 if w is None else inputs.vector(w, "penalty_weights", len(zero)) for w in (P.v, P.u))
        l1, l2 = float(P.r) * v * self.scale, float(1 - P.r) * u * self.scale**2
        return Elastic(l1, l2, self.constraints is not None)

    def declare_penalty(self, beta: cp.Variable) -> Any:
        if self.penalty is None:
            return cp.Constant(0.0)
        scaled: Any = cp.multiply(self.scale, beta) if self.standardize else beta
        P = expressions.declared(self.penalty, "penalty", scaled)
        expressions.require_convex(P, "penalty", beta)
        if P.size != 1:
            raise InputError(f"The penalty must be a scalar, not of shape {P.shape}. Use cp.sum.")
        return cp.sum(P) if P.ndim else P

    def declare_constraints(self, beta: cp.Variable) -> list[Any]:
        if self.constraints is None:
            return []
        given = expressions.declared(self.constraints, "constraints function", beta)
        constraints = list(given) if isinstance(given, list | tuple) else [given]
        for index, constraint in enumerate(constraints):
            if not isinstance(constraint, Equality | Inequality):
                raise InputError(
                    f"Constraint {index} must compare cvxpy expressions with <=, >= or ==; "
                    f"it is a {type(constraint).__name__}."
                )
            expressions.require_convex(constraint, f"constraint {index}", beta)
        return constraints

    def declare_loss(self, eta: Any, y: Array) -> Any:
        """sum_i w_i loss(eta_i, y_i) over the rows of positive weight."""
        w = self.data.observed[1]
        unit = bool((w == 1).all())
        if self.loss is losses.square_root and not unit:
            return losses.square_root(cp.multiply(np.sqrt(w), eta), np.sqrt(w) * y)
        terms = expressions.declared(self.loss, "loss", eta, y)
        if not isinstance(terms, cp.Expression):
            return terms  # for require_convex to refuse
        if terms.shape != y.shape and (terms.size != 1 or not unit):
            rule = "one entry a row" + (", or a scalar" if unit else " when there are weights")
            raise InputError(f"The loss must have {rule}; its shape is {terms.shape}.")
        return cp.sum(terms) if unit else w @ terms

    def declare(self, strength: Strength) -> cp.Problem:
        """The definition: the problem as a person would write it."""
        beta = cp.Variable(self.data.p, name="beta")
        if self.data.kept is None:
            loss = cp.sum_squares(self.data.target - self.data.design.dense() @ beta)
        else:
            X, _, w = self.data.rows
            eta = (X if w is None else X[w > 0]) @ beta
            eta = eta + cp.Variable(name="intercept") if self.data.intercept else eta
            loss = self.declare_loss(eta, self.data.observed[0])
        P, constraints = self.declare_penalty(beta), self.declare_constraints(beta)
        if strength.ball:
            return cp.Problem(cp.Minimize(loss), [P <= strength.value, *constraints])
        return cp.Problem(cp.Minimize(loss + strength.value * P), constraints)

    @cached_property
    def trees(self) -> Trees:
        beta = cp.Variable(self.data.p, name="beta")
        return Trees(beta, self.declare_penalty(beta), self.declare_constraints(beta))

    @cached_property
    def loss_tree(self) -> LossTree:
        y = self.data.observed[0]
        eta = cp.Variable(len(y), name="eta")
        total = self.declare_loss(eta, y)
        expressions.require_convex(total, "loss", eta)
        residual = losses.of_residual(self.loss, y)
        origin = float(np.median(y)) if residual and self.data.intercept else 0.0
        return LossTree(eta, self.declare_loss(eta, y - origin) if origin else total, origin, residual)

    @cached_property
    def escapes(self) -> Array:
        """+1 or -1 where a row's loss keeps falling, ever more slowly, as eta moves that way; else 0."""
        if self.squared or self.loss_tree.residual:
            return np.zeros(self.data.n)
        terms = self.loss(self.loss_tree.eta, self.data.observed[0])

        def falls(way: float) -> Array:
            near, far, end = (expressions.evaluate(terms, np.full(self.data.n, way * k)) for k in (12, 20, 1e6))
            return (far < near) & (end <= far) & (near - end < 1e-3)

        return falls(1) * 1.0 - falls(-1) if terms.size > 1 or self.data.n == 1 else np.zeros(self.data.n)

    @property
    def origin(self) -> Mean:
        """What a fit's `level`, its value at the column means, is measured from."""
        return self.data.y_mean if self.squared else Mean(self.loss_tree.origin, 0.0)

    def intercept_of(self, coefs: Array, levels: Any) -> Any:
        return self.origin.value + levels - coefs @ self.data.x_mean.value

    def penalty_at(self, coef: Array) -> float:
        if self.elastic:
            return float(self.elastic.value(coef))
        return float(expressions.evaluate(self.trees.penalty, coef))

    def eta(self, coef: Array, level: float) -> Array:
        """The linear predictor, less the loss's origin."""
        return self.data.design.predict(coef) / np.sqrt(self.data.observed[1]) + level

    def loss_at(self, coef: Array, level: float) -> float:
        if not self.squared:
            return float(expressions.evaluate(self.loss_tree.total, self.eta(coef, level)))
        used = np.flatnonzero(coef)
        residual = self.data.target - self.data.design.take(used).predict(coef[used])
        return float(residual @ residual + self.data.total * level**2)
