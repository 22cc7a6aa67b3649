"""Several cvxpy variables as one vector, which is all that terms, routes and the checker know of."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine import wraps

from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.trees.expressions import nodes, rebuilt

ZERO = -1  # the place of an entry that an attribute holds at zero


def variables_in(trees: Iterable[Any], besides: Any = None) -> list[cp.Variable]:
    """In order of first use. They are told apart as objects, since an unpickled one's id may be taken."""
    found = {id(node): node for tree in trees for node in nodes(tree) if isinstance(node, cp.Variable)}
    return [variable for variable in found.values() if variable is not besides]


def require_continuous(variable: cp.Variable) -> None:
    if variable.attributes["boolean"] or variable.attributes["integer"]:
        raise InputError(f"The variable {variable.name()} takes whole numbers, so no KKT conditions apply.")
    if variable.is_complex():
        raise InputError(f"The variable {variable.name()} is complex. State its real and imaginary parts.")


class Packing:
    """The variables side by side from place `first` on, each in C order and with its free entries only.

    If `whole`, every entry has a place, whatever the attributes say.
    """

    def __init__(self, variables: Iterable[cp.Variable], first: int = 0, whole: bool = False) -> None:
        self.variables, self.size, self._places = tuple(variables), first, {}
        for variable in self.variables:
            own = np.arange(variable.size).reshape(variable.shape) if whole else _free_entries(variable)
            self._places[id(variable)] = np.where(own == ZERO, ZERO, self.size + own)
            self.size += int(own.max(initial=ZERO)) + 1

    def places(self, variable: cp.Variable) -> Array:
        """Of each of its entries."""
        return self._places[id(variable)]

    def free_places(self, variable: cp.Variable) -> Array:
        return np.setdiff1d(self.places(variable), [ZERO])

    def value(self, variable: cp.Variable, point: Array) -> Any:
        return np.append(point, 0.0)[self.places(variable)]

    @cached_property
    def vector(self) -> cp.Variable:
        return cp.Variable(self.size, name="x")

    def expression(self, variable: cp.Variable) -> Any:
        """In `vector`, with the sign and the symmetry that DCP may need to know."""
        places = self.places(variable).ravel()
        if np.array_equal(places, places[0] + np.arange(len(places))) and places[0] != ZERO:
            flat = self.vector if len(places) == self.size else self.vector[places[0] : places[-1] + 1]
        else:
            free = np.flatnonzero(places != ZERO)
            flat = sp.csr_array((np.ones(len(free)), (free, places[free])), (len(places), self.size)) @ self.vector
        found = flat if variable.ndim == 1 else cp.reshape(flat, variable.shape, order="C")
        if variable.is_nonneg() or variable.is_nonpos():
            found = wraps.nonneg_wrap(found) if variable.is_nonneg() else wraps.nonpos_wrap(found)
        return wraps.symmetric_wrap(found) if _is_symmetric(variable) else found

    def packed(self, tree: Any) -> Any:
        """An expression or a constraint in these variables, as one in `vector`."""
        return rebuilt(tree, self.expression)

    def names(self) -> list[str]:
        """Of the places from `first` on."""
        found: dict[int, str] = {}
        for variable in self.variables:
            for index, place in np.ndenumerate(self.places(variable)):
                found.setdefault(place, f"{variable.name()}{list(index) or ''}")
        return [found[place] for place in sorted(found) if place != ZERO]


def _is_symmetric(variable: cp.Variable) -> bool:
    return any(variable.attributes[name] for name in ("symmetric", "PSD", "NSD"))


def _free_entries(variable: cp.Variable) -> Array:
    """A number for each entry: the same for two that are mirrored, and ZERO for one that is not free."""
    is_free = np.ones(variable.shape, bool)
    if variable.attributes["diag"]:
        is_free = np.eye(variable.shape[0], dtype=bool)
    elif variable.sparse_idx is not None:
        is_free = np.zeros(variable.shape, bool)
        is_free[variable.sparse_idx] = True
    elif _is_symmetric(variable):
        is_free = np.triu(is_free)
    numbers = np.where(is_free, np.cumsum(is_free).reshape(variable.shape) - 1, ZERO)
    return np.maximum(numbers, numbers.swapaxes(-1, -2)) if _is_symmetric(variable) else numbers
