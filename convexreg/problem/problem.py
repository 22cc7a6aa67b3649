"""The frozen record of a problem: data, loss, penalty and constraints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg import inputs, losses
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.problem import declaration
from convexreg.problem.data import Data, Mean
from convexreg.problem.declaration import Declaration
from convexreg.problem.records import Strength
from convexreg.problem.rows import on_rows
from convexreg.problem.structure import ByName, Elastic, Separable, Smooth, nonnegative
from convexreg.trees import affine, expressions, properties


class Trees(NamedTuple):
    """The penalty and the constraints in one variable, in the caller's units."""

    beta: cp.Variable
    penalty: Any
    constraints: list[Any]


class LossTree(NamedTuple):
    """The weighted loss as a function of eta - origin, and the typical size of that."""

    eta: cp.Variable
    total: Any
    origin: float
    spread: float


@dataclass(frozen=True, eq=False)
class Problem:
    """sum_i w_i loss(eta_i, y_i) with the penalty P(scale * beta), on validated data.

    `declared` holds what each of the three functions returned when it was given.
    """

    data: Data
    penalty: Callable[[Any], Any] | None = None
    loss: Callable[[Any, Array], Any] = losses.squared
    constraints: Callable[[Any], Any] | None = None
    standardize: bool = False
    declared: dict[str, Declaration] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        # Unpickled cvxpy variables keep their ids and can merge with new ones, so drop the caches.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def changed(self, **changes: Any) -> Problem:
        """This problem with other parts. Only the new functions are called, and they are called now."""
        if isinstance(changes.get("penalty"), ByName):
            changes["penalty"] = changes["penalty"].on(self.data.labels)
        kept = {part: declared for part, declared in self.declared.items() if part not in changes}
        problem = replace(self, **changes, declared=kept)
        if problem.elastic is None:  # the lasso's family cannot change, so it is declared when needed
            _ = problem.trees, problem.squared or problem.loss_tree
        return problem

    def on_rows(self, rows: Array) -> Problem:
        """The problem on some rows, which may repeat. Each takes its whole term of the loss along."""
        declared = {part: declared for part, declared in self.declared.items() if part != "loss"}
        if not self.squared:
            w = self.data.rows.weights
            observed = rows if w is None else (np.cumsum(w > 0) - 1)[rows[w[rows] > 0]]
            declared["loss"] = on_rows(self.declaration("loss"), observed)
        return replace(self, data=self.data.subset(rows), declared=declared)

    def declaration(self, part: str) -> Declaration:
        if part not in self.declared:
            if part == "loss":
                self.declared[part] = declaration.of_loss(self.loss, self.data.observed[0])
            else:
                take = declaration.of_penalty if part == "penalty" else declaration.of_constraints
                self.declared[part] = take(getattr(self, part), self.data.p, self.data.labels)
        return self.declared[part]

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

    def declare_penalty(self, beta: Any) -> Any:
        if self.penalty is None:
            return cp.Constant(0.0)
        return self.declaration("penalty").at(cp.multiply(self.scale, beta) if self.standardize else beta)[0]

    def declare_constraints(self, beta: Any) -> list[Any]:
        return [] if self.constraints is None else self.declaration("constraints").at(beta)

    def declare_loss(self, eta: Any) -> Any:
        """sum_i w_i loss(eta_i, y_i) over the rows of positive weight."""
        (terms,), w = self.declaration("loss").at(eta), self.data.observed[1]
        unit = bool((w == 1).all())
        if self.loss is losses.square_root and not unit:
            return cp.norm2(cp.multiply(np.sqrt(w), terms.args[0]))
        if terms.shape != w.shape and (terms.size != 1 or not unit):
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
            loss = self.declare_loss(eta)
        P, constraints = self.declare_penalty(beta), self.declare_constraints(beta)
        if strength.ball:
            return cp.Problem(cp.Minimize(loss), [P <= strength.value, *constraints])
        return cp.Problem(cp.Minimize(loss + strength.value * P), constraints)

    @cached_property
    def trees(self) -> Trees:
        beta = cp.Variable(self.data.p, name="beta")
        return Trees(beta, self.declare_penalty(beta), self.declare_constraints(beta))

    @cached_property
    def declared_loss(self) -> Any:
        """The weighted loss as the user wrote it."""
        return self.declare_loss(self.declaration("loss").variable)

    @cached_property
    def loss_tree(self) -> LossTree:
        eta, total = self.declaration("loss").variable, self.declared_loss
        # Any origin gives the same problem. The median of the places where the terms bend keeps it accurate.
        bends = np.zeros(1) if self.smooth else _bends(total, eta.size)
        origin = float(np.median(bends)) if self.data.intercept else 0.0
        distances = np.abs(bends - origin)
        spread = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        return LossTree(eta, affine.translated(total, eta, origin) if origin else total, origin, spread)

    @cached_property
    def mean(self) -> Callable[[Array], Array] | None:
        """The inverse link, where the loss shows one."""
        if isinstance(self.loss, Smooth):
            return self.loss.mean
        if self.squared or properties.is_function_of_residual(self.declaration("loss").trees[0], self.data.observed[0]):
            return np.asarray
        return None

    @cached_property
    def can_fade(self) -> dict[str, bool]:
        """Whether the loss, and the penalty, might fall for ever toward a bound."""
        loss = not self.squared and properties.can_fade(self.loss_tree.total, self.data.n)
        return {"loss": loss, "penalty": properties.can_fade(self.trees.penalty, self.data.p)}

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


def _bends(loss: Any, n: int) -> Array:
    """The values of eta at which the affine arguments of the loss's atoms are zero."""
    found = [np.zeros(0)]
    for _, atom in affine.summands(loss, n)[0]:
        for part in affine.affine_parts(atom):
            A, b = affine.affine(part, n)
            slopes = A @ np.ones(n)
            found.append(-b[slopes != 0] / slopes[slopes != 0])
    bends = np.concatenate(found)
    return bends if len(bends) else np.zeros(1)
