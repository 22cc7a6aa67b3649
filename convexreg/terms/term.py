"""A term is a convex function that can show a plane lying under it.

Known terms are h(A x + b) for a function h with closed forms. Arrays may have leading axes, with
one point to a row, so that one call serves a whole path.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.rounding import ROUNDING


class Point(NamedTuple):
    """A vector, with the sizes that its errors are measured against."""

    value: Array
    terms: Array  # the sum of the sizes of the numbers that were added up to make each entry
    scale: Array  # the same, but no less than a typical size, so that a zero has a scale too


class Plane(NamedTuple):
    """weight f(z) >= weight f(x) - excess + slope'(z - x)  for all z.

    `size` holds the terms that were added up to make `slope`. If `snapped`, all this holds not at x
    but at a kink beside it.
    """

    slope: Array
    size: Array
    excess: Any = 0.0
    snapped: bool = False

    def plus(self, other: Plane) -> Plane:
        excess, snapped = self.excess + other.excess, self.snapped or other.snapped
        return Plane(self.slope + other.slope, self.size + other.size, excess, snapped)


@dataclass(frozen=True, eq=False)
class Map:
    """x -> A x + b, where None stands for the identity and for zero."""

    A: Any = None
    b: Any = None

    @cached_property
    def _transposed(self) -> Any:
        return self.A.T

    @cached_property
    def absolute(self) -> Map:
        """x -> |A| x + |b|, which adds up the sizes of the terms."""
        return Map(
            None if self.A is None else with_entries(self.A, np.abs(self.A.data)),
            None if self.b is None else np.abs(self.b),
        )

    @cached_property
    def squared(self) -> Map:
        """With each entry of A squared, and no b."""
        return Map(None if self.A is None else with_entries(self.A, self.A.data**2))

    @cached_property
    def diagonal(self) -> Array | None:
        """A's diagonal, if that is all there is to it. Products then need no sparse matrix."""
        A = self.A
        is_square = A is not None and A.shape[0] == A.shape[1] and self.reads_one_entry_a_row
        return A.data if is_square and (A.indices == A.indptr[:-1]).all() else None

    def __call__(self, x: Any) -> Any:
        if self.A is not None:
            x = (self.A @ x.T).T if self.diagonal is None else self.diagonal * x
        return x if self.b is None else x + self.b

    def adjoint(self, u: Array) -> Array:
        """A'u"""
        if self.A is None:
            return u
        return (self._transposed @ u.T).T if self.diagonal is None else self.diagonal * u

    def at(self, x: Point) -> Point:
        if self.A is None and self.b is None:
            return x
        terms = self.absolute(x.terms)
        return Point(self(x.value), terms, terms if x.scale is x.terms else self.absolute(x.scale))

    def matrix(self, size: int) -> Any:
        return sp.eye_array(size, format="csr") if self.A is None else self.A

    @cached_property
    def reads_one_entry_a_row(self) -> bool:
        return self.A is None or bool((np.diff(self.A.indptr) == 1).all())

    @cached_property
    def is_selection(self) -> bool:
        """Whether A picks distinct entries of x and scales them, so that A'u = v is solved entry by entry."""
        return self.A is None or (self.reads_one_entry_a_row and np.bincount(self.A.indices, minlength=1).max() <= 1)

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """The first and the last column that each row reads."""
        A = self.A if self.A.has_sorted_indices else self.A.sorted_indices()
        return A.indices[A.indptr[:-1]], A.indices[A.indptr[1:] - 1]

    @cached_property
    def is_echelon(self) -> bool:
        """Whether each row starts to the right of the one before, so that the rows are independent."""
        if self.A is None or not np.diff(self.A.indptr).all():
            return self.A is None
        return bool((np.diff(self.ends[0]) > 0).all())

    def preimage(self, v: Array) -> Array:
        """The u with A'u = v on the entries that a selection picks."""
        if self.A is None:
            return v
        return (v[..., self.A.indices] if self.diagonal is None else v) / self.A.data


def with_entries(A: Any, entries: Array) -> Any:
    """A shallow copy spares SciPy's checks, which cost more than a small product."""
    changed = copy.copy(A)
    changed.data = entries
    return changed


class Function:
    """A convex function h with closed forms. `weight` multiplies it, and `u` is a dual variable."""

    smooth: bool
    is_nonneg = True

    def value(self, a: Array) -> Any:
        raise NotImplementedError

    def expression(self, a: Any) -> Any:
        """h(a) in cvxpy."""
        raise NotImplementedError

    def steepness(self, a: Array) -> Array:
        """For each entry, a bound on the size of h's slope in it at `a`."""
        raise NotImplementedError

    def subgradient(self, a: Point, weight: Any, u: Any, tolerance: float) -> Plane:
        """The subgradient nearest to `u`, where an entry within `tolerance` of a kink counts as on it."""
        raise NotImplementedError

    def minorant(self, a: Point, weight: Any, u: Any) -> Plane:
        """A plane with slope `u`, moved into the dual set. Its excess is the Fenchel-Young gap
        h(a) + h*(u) - u'a, less what the rounding of `a` can cost."""
        raise NotImplementedError

    def charges(self, size: int) -> tuple[Array, Array]:
        """Which entries raise h by rising from 0, and which by falling."""
        return np.ones(size, bool), np.ones(size, bool)

    def snapped(self, a: Array, within: Array) -> Array:
        """`a`, with the entries that are `within` a distance of a kink put on it."""
        return a


class Homogeneous(Function):
    """h(k a) = k h(a): the greatest u'a over a convex dual set, which is the subdifferential at 0."""

    smooth = False

    def nearest(self, a: Array, weight: Any, u: Array) -> Array:
        """The projection of `u` on the subdifferential of weight h at `a`."""
        raise NotImplementedError

    def least_slopes(self) -> Array:
        """m, with h(a) >= m_i |a_i| for each i."""
        return self.steepness(np.zeros(0))

    def dual_norm(self, u: Array) -> float:
        """The least weight whose dual set holds `u`, leaving aside the entries that h ignores."""
        raise NotImplementedError

    def subgradient(self, a: Point, weight: Any, u: Any, tolerance: float) -> Plane:
        point = self.snapped(a.value, tolerance * a.scale)
        slope = self.nearest(point, weight, 0 * point if u is None else u)
        # A solver finds all of a term's duals to one absolute accuracy, set by the largest.
        size = np.minimum(weight * self.steepness(a.value), np.abs(slope).max(axis=-1, keepdims=True, initial=0))
        return Plane(slope, size, snapped=bool(np.count_nonzero(point != a.value)))

    def minorant(self, a: Point, weight: Any, u: Any) -> Plane:
        point, zero = self.snapped(a.value, ROUNDING * a.terms), np.zeros(a.value.shape)
        slope = self.nearest(point, weight, zero) if u is None else self.nearest(zero, weight, u)
        return Plane(slope, np.abs(slope), np.squeeze(weight) * self.value(point) - np.vecdot(slope, point))


class Term:
    """One summand of a loss or a penalty, or one constraint."""

    smooth = False  # whether it has one subgradient only
    needs_witness = True  # False where the best dual variable follows from the other terms' slopes

    @property
    def has_one_dual(self) -> bool:
        """Whether the slope determines the dual variable, so that no large ones can cancel within the term."""
        return False

    def value(self, x: Array, terms: Array | None = None) -> Any:
        raise NotImplementedError

    def expression(self, x: Any) -> Any:
        raise NotImplementedError

    def magnitude(self, x: Point) -> Any:
        """The size of the terms that make up the value."""
        raise NotImplementedError

    def subgradient(self, x: Point, weight: Any, dual: Any, tolerance: float) -> Plane:
        raise NotImplementedError

    def minorant(self, x: Point, weight: Any, dual: Any) -> Plane:
        raise NotImplementedError

    def cancelling(self, slope: Array, x: Point) -> Any:
        """The dual variable that would cancel `slope`, for a term that needs no witness."""
        raise NotImplementedError

    def kinks(self, size: int, weight: float, dual: Any) -> Array:
        """For each entry of x, the size of the slope that the term's kinks can hold."""
        return np.zeros(size)


@dataclass(frozen=True, eq=False)
class Composite(Term):
    """h(A x + b). Its dual variable is the u of a proof, with slope A'u."""

    function: Any
    argument: Map = Map()

    def __post_init__(self) -> None:
        object.__setattr__(self, "smooth", self.function.smooth)
        object.__setattr__(self, "needs_witness", not (self.smooth or self.argument.is_selection))

    @property
    def has_one_dual(self) -> bool:
        return self.argument.is_selection or self.argument.is_echelon

    def value(self, x: Array, terms: Array | None = None) -> Any:
        a = self.argument(x)
        if not self.smooth and not self.argument.reads_one_entry_a_row:  # a tie that rounding broke is a tie
            a = self.function.snapped(a, ROUNDING * self.argument.absolute(np.abs(x) if terms is None else terms))
        return self.function.value(a)

    def expression(self, x: Any) -> Any:
        A, b = self.argument.A, self.argument.b
        image = x if A is None else A @ x
        return self.function.expression(image if b is None else image + b)

    def magnitude(self, x: Point) -> Any:
        a = self.argument.at(x)
        on_kink = self.function.snapped(a.value, ROUNDING * a.terms) == 0
        return np.abs(self.function.value(a.value)) + np.vecdot(self.function.steepness(a.value), a.terms * ~on_kink)

    def subgradient(self, x: Point, weight: Any, dual: Any, tolerance: float) -> Plane:
        return self._pulled_back(self.function.subgradient(self.argument.at(x), weight, dual, tolerance))

    def minorant(self, x: Point, weight: Any, dual: Any) -> Plane:
        return self._pulled_back(self.function.minorant(self.argument.at(x), weight, dual))

    def cancelling(self, slope: Array, x: Point) -> Any:
        return self.argument.preimage(-slope)

    def kinks(self, size: int, weight: float, dual: Any) -> Array:
        if self.smooth:
            return np.zeros(size)
        return weight * self.argument.absolute.adjoint(self.function.steepness(self.argument(np.zeros(size))))

    def _pulled_back(self, plane: Plane) -> Plane:
        if self.argument.A is None:
            return plane
        return Plane(self.argument.adjoint(plane.slope), self.argument.absolute.adjoint(plane.size), *plane[2:])
