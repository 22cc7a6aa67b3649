"""A user's function, called once. From then on its cvxpy tree is the definition."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from weakref import WeakSet

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from convexreg import inputs, losses
from convexreg.errors import InputError, TooLargeError
from convexreg.inputs import Array
from convexreg.problem.data import Data
from convexreg.problem.solution import Strength
from convexreg.terms import recognise
from convexreg.terms.constraints import Constraint, rule_of
from convexreg.trees.admit import taken, without_indicators
from convexreg.trees.expressions import rebuilt
from convexreg.trees.rows import resampled, terms_by_row

Labels = tuple[str, ...] | None


class Coefficients(cp.Variable):
    """beta, which knows the names of X's columns, so that labelled weights can be matched to them."""

    labels: Labels = None


@dataclass(frozen=True, eq=False, slots=True)
class ByName:
    """The penalty `make(*arguments)`, once the labelled arguments are put in the order of X's columns."""

    make: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self, beta: Any) -> Any:
        (variable,) = beta.variables()
        names = getattr(variable, "labels", None)
        if names and beta is not variable:
            raise InputError("Labelled weights or groups need beta itself, not a function of it. Pass a plain array.")
        return self.make(*(inputs.by_name(a, names, "a per-column argument") for a in self.arguments))(beta)


class Declaration:
    """`trees` in one `variable`, and the `function` that made them, which is never called again."""

    def __init__(self, function: Callable[..., Any], variable: cp.Variable, trees: list[Any]) -> None:
        self.function, self.variable, self.trees = function, variable, trees

    def __reduce__(self) -> tuple[Any, ...]:
        return _renewed, (self.function, self.variable, self.trees)

    def at(self, argument: Any) -> list[Any]:
        """The trees, with `argument` in the variable's place."""
        return [rebuilt(tree, lambda _: argument) for tree in self.trees]

    @cached_property
    def terms(self) -> Any:
        """A penalty as a sum of terms, or one term for each constraint."""
        if self.trees and isinstance(self.trees[0], cp.Expression):
            return recognise.recognise(self.trees[0], self.variable)
        return tuple(rule_of(rule, self.variable) for rule in self.trees)


def _renewed(function: Callable[..., Any], variable: cp.Variable, trees: list[Any]) -> Declaration:
    """Unpickled nodes keep their ids, and could merge with new ones."""
    fresh = cp.Variable(variable.shape, name=variable.name())
    return Declaration(function, fresh, Declaration(function, variable, trees).at(fresh))


class Declarations(NamedTuple):
    """The parts of a model. The loss is None where it is the default, which needs no rows."""

    penalty: Declaration | None = None
    loss: Declaration | None = None
    constraints: Declaration | None = None
    indicated: Declaration | None = None  # the constraints that the penalty states through `indicator`

    def changed(self, data: Data, **functions: Any) -> Declarations:
        """With each of `functions` called, and put in place."""
        penalty, loss, constraints, indicated = self
        if "penalty" in functions:
            penalty, indicated = _declared(of_penalty, functions["penalty"], data) or (None, None)
        if "loss" in functions:
            loss = None if functions["loss"] is losses.squared else of_loss(functions["loss"], data)
        if "constraints" in functions:
            constraints = _declared(of_constraints, functions["constraints"], data)
        return Declarations(penalty, loss, constraints, indicated)

    def on_rows(self, rows: Array) -> Declarations:
        if self.loss is None:
            return self
        eta = cp.Variable(len(rows), name="eta")
        tree = resampled(self.loss.trees[0], self.loss.variable.size, rows, eta)
        return self._replace(loss=Declaration(self.loss.function, eta, [tree]))

    def total_loss(self, data: Data) -> tuple[Any, cp.Variable]:
        """sum_i w_i loss(eta_i, y_i) over the rows of positive weight, and its variable."""
        y, w = data.observed
        if self.loss is None:
            eta = cp.Variable(len(y), name="eta")
            terms = losses.squared(eta, y)
        else:
            (terms,), eta = self.loss.trees, self.loss.variable
            if (every := data.rows.weights) is not None and not every.all():
                eta = cp.Variable(len(y), name="eta")
                terms = resampled(terms, len(every), np.flatnonzero(every), eta)
        unit = bool((w == 1).all())
        if not unit and self.loss and self.loss.function is losses.square_root:
            return cp.norm2(cp.multiply(np.sqrt(w), terms.args[0])), eta
        if terms.shape != w.shape and (terms.size != 1 or not unit):
            rule = "one entry a row" + (", or a scalar" if unit else " when there are weights")
            raise InputError(f"The loss must have {rule}; its shape is {terms.shape}.")
        if unit:
            return cp.sum(terms), eta
        in_order = terms_by_row(terms, len(w))  # a weight belongs to the row that a term reads
        return w @ (terms if in_order is None else in_order), eta

    def at(self, beta: Any, scale: Array | None) -> tuple[Any, list[Any]]:
        """P(scale * beta), and the constraints on beta."""
        scaled = beta if scale is None else cp.multiply(scale, beta)
        P = self.penalty.at(scaled)[0] if self.penalty else cp.Constant(0.0)
        stated = self.constraints.at(beta) if self.constraints else []
        return P, stated + (self.indicated.at(scaled) if self.indicated else [])

    def rules(self, scale: Array) -> tuple[Constraint, ...]:
        """Those constraints as terms."""
        stated = self.constraints.terms if self.constraints else ()
        if self.indicated is None:
            return stated
        beta = self.indicated.variable
        return stated + tuple(rule_of(rule, beta) for rule in self.indicated.at(cp.multiply(scale, beta)))

    def problem(self, data: Data, scale: Array | None, strength: Strength) -> cp.Problem:
        beta = cp.Variable(data.p, name="beta")
        if data.kept is None:
            loss = cp.sum_squares(data.target - data.design.dense() @ beta)
        else:
            X, _, w = data.rows
            eta = (X if w is None else X[w > 0]) @ beta
            eta = eta + cp.Variable(name="intercept") if data.intercept else eta
            loss = rebuilt(self.total_loss(data)[0], lambda _: eta)
        P, constraints = self.at(beta, scale)
        if strength.ball:
            return cp.Problem(cp.Minimize(loss), [P <= strength.value, *constraints])
        return cp.Problem(cp.Minimize(loss + strength.value * P), constraints)


class _Pure(WeakSet[Any]):
    """Functions that are known to return the same tree at every call."""

    def __contains__(self, function: Any) -> bool:
        return isinstance(function, Hashable) and super().__contains__(function)


PURE = _Pure()


def pure(function: Callable[..., Any]) -> Any:
    """Let a function's tree be remembered, which is most of the cost of a tiny model."""
    PURE.add(function)
    return function


def _declared(take: Callable[..., Any], function: Callable[..., Any] | None, data: Data) -> Any:
    if function is None:
        return None
    return _remembered(take, function, data.p) if function in PURE else take(function, data.p, data.labels)


@lru_cache(maxsize=32)
def _remembered(take: Callable[..., Any], function: Callable[..., Any], p: int) -> Any:
    return take(function, p, None)


def of_penalty(function: Callable[..., Any], p: int, labels: Labels) -> tuple[Declaration, Declaration | None]:
    """The penalty, and apart from it the constraints of any summand that is an `indicator`."""
    beta = _coefficients(p, labels)
    P, indicated = without_indicators(_called(function, "penalty", beta))
    P = taken(P, "penalty", beta)
    if P.size != 1:
        raise InputError(f"The penalty must be a scalar, not of shape {P.shape}. Use cp.sum.")
    penalty = Declaration(function, beta, [cp.sum(P) if P.ndim else P])
    return penalty, Declaration(function, beta, _constraints(indicated, beta)) if indicated else None


def of_constraints(function: Callable[..., Any], p: int, labels: Labels) -> Declaration:
    beta = _coefficients(p, labels)
    given = _called(function, "constraints function", beta)
    return Declaration(function, beta, _constraints(list(given) if isinstance(given, list | tuple) else [given], beta))


def _constraints(constraints: list[Any], beta: cp.Variable) -> list[Any]:
    for index, constraint in enumerate(constraints):
        if not isinstance(constraint, Equality | Inequality):
            raise InputError(
                f"Constraint {index} must compare cvxpy expressions with <=, >= or ==; "
                f"it is a {type(constraint).__name__}."
            )
    return [taken(constraint, f"constraint {index}", beta) for index, constraint in enumerate(constraints)]


def of_loss(function: Callable[..., Any], data: Data) -> Declaration:
    """The loss on every row, so that what it holds for each row stays in step with y."""
    _, y, w = data.rows
    eta = cp.Variable(len(y), name="eta")
    try:
        tree = _called(function, "loss", eta, y)
    except InputError:
        if w is None or w.all():
            raise
        tree = _called(function, "loss", eta, np.where(w > 0, y, y[w.argmax()]))  # a y of no weight may be anything
    return Declaration(function, eta, [taken(tree, "loss", eta)])


def _coefficients(p: int, labels: Labels) -> Coefficients:
    beta = Coefficients(p, name="beta")
    beta.labels = labels
    return beta


def _called(function: Callable[..., Any], what: str, variable: cp.Variable, *more: Any) -> Any:
    if not callable(function):
        raise InputError(f"{what.split()[0]} must be a function, not {type(function).__name__}.")
    try:
        return function(variable, *more)
    except InputError:
        raise
    except (RecursionError, MemoryError) as error:
        raise TooLargeError(f"The {what} is too deep or too large for cvxpy: {type(error).__name__}.") from None
    except Exception as error:
        raise InputError(
            f"The {what} failed on a cvxpy variable of length {variable.size}: "
            f"{type(error).__name__}: {str(error).strip()}\n"
            "Write it with cvxpy's atoms (cp.abs, cp.sum, cp.norm2), not with NumPy's functions."
        ) from error
