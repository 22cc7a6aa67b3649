"""A user's function, called once. From then on its cvxpy tree is the definition."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from weakref import WeakSet

import cvxpy as cp
from cvxpy.constraints import Equality, Inequality

from convexreg import inputs
from convexreg.errors import InputError, TooLargeError
from convexreg.terms import recognise
from convexreg.terms.constraints import rule_of
from convexreg.trees.admit import taken, without_indicators
from convexreg.trees.expressions import domain_of, rebuilt
from convexreg.trees.variables import variables_in

Labels = tuple[str, ...] | None
Shape = tuple[int, ...]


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
    """`trees` in one `variable` and perhaps some further ones, and the `function` that made them."""

    def __init__(self, function: Any, variable: cp.Variable, trees: list[Any]) -> None:
        self.function, self.variable, self.trees = function, variable, trees

    def __reduce__(self) -> tuple[Any, ...]:
        return _renewed, (self.function, self.variable, self.trees)

    def at(self, argument: Any, further: Callable[[Any], Any] | None = None) -> list[Any]:
        """The trees, with `argument` in the variable's place and `further(v)` in that of any other."""

        def leaf(variable: cp.Variable) -> Any:
            return argument if variable is self.variable else further(variable) if further else variable

        return [rebuilt(tree, leaf) for tree in self.trees]

    @cached_property
    def further(self) -> list[cp.Variable]:
        return variables_in(self.trees, besides=self.variable)

    @cached_property
    def terms(self) -> Any:
        """A penalty as a sum of terms, or one term for each constraint. There must be no further variables."""
        if self.trees and isinstance(self.trees[0], cp.Expression):
            return recognise.recognise(self.trees[0], self.variable)
        return tuple(rule_of(rule, self.variable) for rule in self.trees)


def _renewed(function: Any, variable: cp.Variable, trees: list[Any]) -> Declaration:
    """Unpickled nodes keep their ids, and could merge with new ones."""
    fresh = cp.Variable(variable.shape, name=variable.name())
    return Declaration(function, fresh, Declaration(function, variable, trees).at(fresh))


class Penalty(NamedTuple):
    value: Declaration
    constraints: Declaration | None  # its own


class _Pure(WeakSet[Any]):
    """Functions that are known to return the same tree at every call."""

    def __contains__(self, function: Any) -> bool:
        return isinstance(function, Hashable) and super().__contains__(function)


PURE = _Pure()


def pure(function: Callable[..., Any]) -> Any:
    """Let a function's tree be remembered, which is most of the cost of a tiny model."""
    PURE.add(function)
    return function


def declared(take: Callable[..., Any], function: Callable[..., Any] | None, shape: Shape, labels: Labels) -> Any:
    if function is None:
        return None
    return _remembered(take, function, shape) if function in PURE else take(function, shape, labels)


@lru_cache(maxsize=32)
def _remembered(take: Callable[..., Any], function: Callable[..., Any], shape: Shape) -> Any:
    return take(function, shape, None)


def of_penalty(function: Callable[..., Any], shape: Shape, labels: Labels) -> Penalty:
    beta = _coefficients(shape, labels)
    P, *rules = with_own_constraints(called(function, "penalty", beta), "penalty", beta)
    if P.size != 1:
        raise InputError(f"The penalty must be a scalar, not of shape {P.shape}. Use cp.sum.")
    value = Declaration(function, beta, [cp.sum(P) if P.ndim else P])
    return Penalty(value, Declaration(function, beta, rules) if rules else None)


def of_several(functions: Mapping[str, Any], shape: Shape, labels: Labels) -> dict[str, Penalty]:
    if not functions or any(function is None for function in functions.values()):
        raise InputError("A dict of penalties must hold one or more functions.")
    return {name: declared(of_penalty, function, shape, labels) for name, function in functions.items()}


def summed(
    function: Any, weighted: Sequence[tuple[float, Penalty]], balls: Sequence[tuple[float, Penalty]] = ()
) -> Penalty:
    """sum_k factor_k P_k, under the constraints of every P, and last  P <= t  for each of `balls`."""
    beta = _coefficients(weighted[0][1].value.variable.shape, None)
    terms = [factor * P.value.at(beta)[0] for factor, P in weighted if factor]
    parts = {id(P): P for _, P in (*weighted, *balls)}.values()
    rules = [rule for P in parts if P.constraints for rule in P.constraints.at(beta)]
    idle = [P for factor, P in weighted if not factor and all(P is not bounded for _, bounded in balls)]
    rules += [rule for P in idle for rule in domain_of(P.value.at(beta)[0])]
    rules += [P.value.at(beta)[0] <= t for t, P in balls]
    value = Declaration(function, beta, [sum(terms[1:], terms[0])])
    return Penalty(value, Declaration(function, beta, rules) if rules else None)


def of_constraints(function: Callable[..., Any], shape: Shape, labels: Labels) -> Declaration:
    beta = _coefficients(shape, labels)
    return Declaration(function, beta, _constraints(called(function, "constraints function", beta), beta))


def with_own_constraints(stated: Any, what: str, variable: cp.Variable) -> list[Any]:
    """[expression, *constraints], from `expression` or `(expression, constraints)`. An `indicator` is a constraint."""
    tree, rules = stated if isinstance(stated, tuple) and len(stated) == 2 else (stated, [])
    tree, indicated = without_indicators(tree)
    return [taken(tree, what, variable), *_constraints(rules, variable), *_constraints(indicated, variable)]


def _constraints(given: Any, variable: cp.Variable) -> list[Any]:
    constraints = list(given) if isinstance(given, list | tuple) else [given]
    for index, constraint in enumerate(constraints):
        if not isinstance(constraint, Equality | Inequality):
            raise InputError(
                f"Constraint {index} must compare cvxpy expressions with <=, >= or ==; "
                f"it is a {type(constraint).__name__}."
            )
    return [taken(constraint, f"constraint {index}", variable) for index, constraint in enumerate(constraints)]


def _coefficients(shape: Shape, labels: Labels) -> Coefficients:
    beta = Coefficients(shape, name="beta")
    beta.labels = labels
    return beta


def called(function: Callable[..., Any], what: str, variable: cp.Variable, *more: Any) -> Any:
    if not callable(function):
        raise InputError(f"{what.split()[0]} must be a function, not {type(function).__name__}.")
    try:
        return function(variable, *more)
    except InputError:
        raise
    except (RecursionError, MemoryError) as error:
        raise TooLargeError(f"The {what} is too deep or too large for cvxpy: {type(error).__name__}.") from None
    except Exception as error:
        size = f"length {variable.size}" if variable.ndim == 1 else f"shape {variable.shape}"
        raise InputError(
            f"The {what} failed on a cvxpy variable of {size}: {type(error).__name__}: {str(error).strip()}\n"
            "Write it with cvxpy's atoms (cp.abs, cp.sum, cp.norm2), not with NumPy's functions."
        ) from error
