"""Known structure: optional extras on a declaration, which open the faster routes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array


@dataclass(frozen=True, eq=False, slots=True)
class Separable:
    """`declare`, known to equal  r sum v_j |b_j| + (1 - r) sum u_j b_j^2;  None is all ones."""

    declare: Callable[[Any], Any]
    r: Any
    v: Array | None = None
    u: Array | None = None

    def __call__(self, beta: Any) -> Any:
        return self.declare(beta)


@dataclass(frozen=True, eq=False, slots=True)
class ByName:
    """The penalty `make(*arguments)`, once the labelled arguments are put in the order of X's columns."""

    make: Callable[..., Any]
    arguments: tuple[Any, ...]

    def on(self, names: tuple[str, ...] | None) -> Any:
        return self.make(*(inputs.by_name(a, names, "a per-column argument") for a in self.arguments))

    def __call__(self, beta: Any) -> Any:
        (variable,) = beta.variables()
        names = getattr(variable, "labels", None)
        if names and beta is not variable:
            raise InputError("Labelled weights or groups need beta itself, not a function of it. Pass a plain array.")
        return self.on(names)(beta)


def nonnegative(beta: Any) -> list[Any]:
    """beta >= 0, as `constraints=`. The lasso's own routes know this one."""
    return [beta >= 0]


@dataclass(frozen=True, eq=False, slots=True)
class ZeroAt:
    """beta_j = 0 for each of `columns`, as `constraints=`."""

    columns: Array

    def __call__(self, beta: Any) -> list[Any]:
        return [beta[self.columns] == 0]


class Elastic(NamedTuple):
    """Least squares with  P = sum l1_j |b_j| + l2_j b_j^2  in the caller's units."""

    l1: Array
    l2: Array
    nonneg: bool

    def value(self, coefs: Array) -> Any:
        return abs(coefs) @ self.l1 + (coefs * coefs) @ self.l2

    def take(self, columns: Array) -> Elastic:
        return Elastic(self.l1[columns], self.l2[columns], self.nonneg)

    @property
    def penalised(self) -> Array:
        return self.l1 + self.l2 > 0


@dataclass(frozen=True, eq=False, slots=True)
class Smooth:
    """A loss `declare` whose first two derivatives in eta are known, as is its inverse link."""

    declare: Callable[[Any, Array], Any]
    derivatives: Callable[[Array, Array], tuple[Array, Array]]
    mean: Callable[[Array], Array]

    def __call__(self, eta: Any, y: Array) -> Any:
        return self.declare(eta, y)
