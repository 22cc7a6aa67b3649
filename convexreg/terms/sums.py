"""A loss or a penalty as a sum of terms, with like terms gathered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cache, cached_property, reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.rounding import rounding_of_sum
from convexreg.terms.constraints import Constraint, LinearConstraint, rule_of
from convexreg.terms.coupled import Coupled, RiskSets
from convexreg.terms.general import General
from convexreg.terms.groups import Groups
from convexreg.terms.kinked import Kinked
from convexreg.terms.nuclear import Nuclear
from convexreg.terms.smooth import Exponential, Huber, Linear, Square
from convexreg.terms.sorted_l1 import SortedL1
from convexreg.terms.term import Composite, Map, Point, Term


class Part(NamedTuple):
    """factor * term. The factor is kept apart so that exact arithmetic can multiply it out exactly."""

    factor: Fraction
    term: Composite

    @property
    def weighted(self) -> Composite:
        h, k = self.term.function, float(self.factor)
        scaled = {f.name: k * getattr(h, f.name) for f in fields(h) if f.name in ("weights", "low", "high")}
        return Composite(type(h)(**{f.name: getattr(h, f.name) for f in fields(h)} | scaled), self.term.argument)

    @property
    def is_separable(self) -> bool:
        """Whether it is a sum of functions of single entries, each with its kink or its least value at 0."""
        h, argument = self.term.function, self.term.argument
        at_zero = argument.b is None or not argument.b.any()
        return isinstance(h, Kinked | Square | Linear) and argument.reads_one_entry_a_row and at_zero


class Separable(NamedTuple):
    """sum_j max(low_j x_j, high_j x_j) + l2_j x_j^2"""

    low: Array
    high: Array
    l2: Array

    @staticmethod
    def of(parts: Sequence[Part], size: int, exact: bool = False) -> Separable:
        number: Callable[[Any], Any] = np.frompyfunc(cache(Fraction), 1, 1) if exact else np.float64
        low, high, l2 = (number(np.zeros(size)) for _ in range(3))
        for factor, term in parts:
            h, A, k = term.function, term.argument.matrix(size), number(factor)
            a = number(A.data)
            if isinstance(h, Square):
                np.add.at(l2, A.indices, k * number(h.weights) * a * a)
                continue
            ends = [k * number(end) * a for end in ((h.low, h.high) if isinstance(h, Kinked) else h.slopes())]
            np.add.at(low, A.indices, np.minimum(*ends))
            np.add.at(high, A.indices, np.maximum(*ends))
        return Separable(low, high, l2)

    def scaled(self, scale: Array) -> Separable:
        return Separable(self.low * scale, self.high * scale, self.l2 * scale**2)

    def take(self, columns: Array) -> Separable:
        return Separable(self.low[columns], self.high[columns], self.l2[columns])

    @property
    def terms(self) -> tuple[Composite, ...]:
        found: list[Any] = [Square(self.l2)] if self.l2.any() else []
        if (self.low != self.high).any():
            found.append(Kinked(self.low, self.high))
        elif self.high.any():
            found.append(Linear(self.high))
        return tuple(map(Composite, found))


@dataclass(frozen=True, eq=False)
class Sum:
    """separable + the sum of `others` + constant, as a function of a vector."""

    separable: Separable
    others: tuple[Term, ...] = ()
    constant: float = 0.0
    parts: tuple[Part, ...] = ()  # what `separable` was gathered from, before any scaling

    @staticmethod
    def of(parts: Sequence[Part], general: Sequence[Term], constant: float, size: int) -> Sum:
        separable = tuple(part for part in parts if part.is_separable)
        families: dict[Any, list[Composite]] = {}
        for number, part in enumerate(parts):
            if not part.is_separable:
                family = type(part.term.function)
                families.setdefault(number if family in (SortedL1, Nuclear, RiskSets) else family, []).append(
                    part.weighted
                )
        known = [_gathered(terms, size) for terms in families.values()]
        return Sum(Separable.of(separable, size), (*known, *general), constant, separable)

    @staticmethod
    def of_squares(target: Array) -> Sum:
        """|x - target|^2"""
        zero = np.zeros(len(target))
        total = Sum(Separable(zero, zero, zero), (Composite(Square(zero + 1), Map(None, -target)),))
        total.__dict__.update(terms=total.others, is_nonneg=True)  # working these out would show in a small fit
        return total

    @cached_property
    def terms(self) -> tuple[Any, ...]:
        return (*self.separable.terms, *self.others)

    @cached_property
    def is_elastic_net(self) -> bool:
        """Whether it is  sum_j l1_j |x_j| + l2_j x_j^2."""
        return not self.others and not self.constant and bool((self.separable.low == -self.separable.high).all())

    @property
    def size(self) -> int:
        return len(self.separable.l2)

    @cached_property
    def smooth(self) -> bool:
        return all(term.smooth for term in self.terms)

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self.separable.l2.any())

    @cached_property
    def is_nonneg(self) -> bool:
        """Whether every term is."""
        signs = (
            term.function.is_nonneg if isinstance(term, Composite) else term.tree.is_nonneg() for term in self.terms
        )
        return self.constant >= 0 and all(signs)

    def value(self, x: Array) -> Any:
        total = np.full(x.shape[:-1], self.constant) if not self.terms else self.constant
        for term in self.terms:
            total = total + term.value(x)
        return total

    def magnitude(self, x: Point) -> Any:
        return sum((term.magnitude(x) for term in self.terms), abs(self.constant))

    def expression(self, x: Any) -> Any:
        return sum((term.expression(x) for term in self.terms), cp.Constant(self.constant))

    def exact_weights(self) -> Separable:
        """`separable` in fractions, before any scaling."""
        return Separable.of(self.parts, self.size, exact=True)

    def scaled(self, scale: Array) -> Sum:
        """x -> this sum at scale * x."""
        others = tuple(_scaled(term, scale) for term in self.others)
        scaled = Sum(self.separable.scaled(scale), others, self.constant, self.parts)
        # A positive scale changes none of these, and the bootstrap would work them out for every draw.
        scaled.__dict__.update(is_nonneg=self.is_nonneg, is_elastic_net=self.is_elastic_net, has_ridge=self.has_ridge)
        scaled.__dict__.update(least_slopes=scale * self.least_slopes)
        return scaled

    @cached_property
    def acts_entry_by_entry(self) -> bool:
        """Whether it is a sum of smooth functions of single entries, so that `derivatives` applies."""
        return self.smooth and not self.is_coupled and all(term.argument.reads_one_entry_a_row for term in self.terms)

    @cached_property
    def coupled(self) -> list[Composite]:
        return [term for term in self.others if isinstance(term, Composite) and isinstance(term.function, Coupled)]

    @property
    def is_coupled(self) -> bool:
        """Whether its Hessian is less than the diagonal that `derivatives` gives, by F'F for each F of `couplings`."""
        return bool(self.coupled)

    def couplings(self, x: Array) -> list[tuple[Any, Any]]:
        """For each coupled term, the two factors of its F."""
        return [(term.function.shares(term.argument(x)), term.argument.A) for term in self.coupled]

    def hessian(self, x: Array, Z: Array) -> Array:
        """Z' (the Hessian at x) Z"""
        found = (Z.T * self.derivatives(x)[1]) @ Z
        for shares, A in self.couplings(x):
            F = shares @ (A @ Z)
            found -= F.T @ F
        return found

    @cached_property
    def ignores_shifts(self) -> bool:
        """Whether it is the same at x + c, as a log-sum-exp less a mean is."""
        if not self.is_coupled or len(self.others) > len(self.coupled) or self.has_ridge:
            return False
        if any((term.argument.A @ np.ones(self.size) != 1).any() for term in self.coupled):
            return False
        weight = sum(term.function.weights.sum() for term in self.coupled)
        return bool(abs(weight + self.separable.high.sum()) <= rounding_of_sum(self.size) * weight)

    @property
    def natural_spread(self) -> float | None:
        """The change in an entry that moves an exponent by 1, if it has any."""
        slopes = [t.argument.A.data for t in self.composites if isinstance(t.function, Exponential | Coupled)]
        return float(1 / np.median(np.abs(slopes[0]))) if slopes and self.has_curvature else None

    @cached_property
    def has_curvature(self) -> bool:
        """Whether `derivatives` applies, and it has no straight pieces on which Newton's method would be lost."""
        curved = [term for term in self.composites if not isinstance(term.function, Linear)]
        has_derivatives = self.smooth and all(term.argument.reads_one_entry_a_row for term in self.terms)
        return has_derivatives and bool(curved) and not any(isinstance(t.function, Huber) for t in curved)

    @cached_property
    def is_strictly_convex(self) -> bool:
        """Whether its minimisers over any subspace are one point, as the terms show it."""
        if self.has_curvature:
            return not self.is_coupled and bool(self.derivatives(np.zeros(self.size))[1].all())
        if len(self.terms) != 1 or len(self.composites) != 1:
            return False
        (term,) = self.composites  # one Euclidean norm has the minimisers of its square
        is_one_norm = isinstance(term.function, Groups) and term.function.sizes.tolist() == [self.size]
        return is_one_norm and term.argument.is_selection

    @cached_property
    def needs_no_witness(self) -> bool:
        """Whether the best dual variables follow from the slope to be cancelled, the separable term's first."""
        kinked = [term for term in self.others if not term.smooth]
        plain = all(isinstance(term, Composite) and term.argument.is_selection for term in self.others)
        return plain and len(kinked) <= 1

    @cached_property
    def least_slopes(self) -> Array:
        """m, with  sum >= m_j |x_j|  for each j; 0 where the terms show no such bound."""
        slopes = np.zeros(self.size)
        for term in self.composites if self.is_nonneg else ():
            if not term.smooth and term.argument.is_selection and not np.any(term.argument.b):
                slopes += term.argument.absolute.adjoint(term.function.least_slopes())
        return slopes

    @property
    def ignores_small_entries(self) -> bool:
        """Whether it is a top-k norm or the like, whose fits have no zeros."""
        kinked = [term.function for term in self.composites if not term.smooth]
        return len(kinked) == 1 and isinstance(kinked[0], SortedL1) and kinked[0].weights[-1] == 0

    @cached_property
    def confines(self) -> Array:
        """A mask of the entries that cannot grow without limit unless it does, as the terms show it."""
        return self.is_nonneg & ((self.least_slopes > 0) | (self.separable.l2 > 0))

    @cached_property
    def is_bounded_below(self) -> bool:
        """As the terms show it: none is negative, or in no entry can the slope stay on one side of 0."""
        if self.is_coupled and len(self.others) == 1 and (argument := self.coupled[0].argument).is_selection:
            amounts = argument.preimage(-self.separable.high)
            return (
                self.coupled[0].function.covers(amounts) and not (argument.adjoint(amounts) + self.separable.high).any()
            )
        if self.is_nonneg or not self.acts_entry_by_entry:
            return self.is_nonneg
        least, greatest = np.zeros((2, self.size))
        for term in self.composites:
            A = term.argument.matrix(self.size)
            ends = [end * A.data for end in term.function.slopes()]
            least += np.bincount(A.indices, np.minimum(*ends), self.size)
            greatest += np.bincount(A.indices, np.maximum(*ends), self.size)
        return bool((least <= 0).all() and (greatest >= 0).all())

    @cached_property
    def domain(self) -> tuple[Constraint, ...]:
        """The constraints that say where it is finite."""
        generals = [term for term in self.terms if isinstance(term, General)]
        return tuple(rule_of(rule, term.variable) for term in generals for rule in term.domain if rule.is_dcp())

    @cached_property
    def zeros(self) -> tuple[LinearConstraint, ...] | None:
        """Linear constraints that hold just where it is 0, for a sum of non-negative terms that can be 0."""
        if len(self.composites) < len(self.terms) or self.is_coupled:
            return None
        rules = []
        for term in self.terms:
            A, b = term.argument.matrix(self.size), term.argument(np.zeros(self.size))
            rises, falls = term.function.charges(len(b))
            kinds = (1, rises & falls, True), (1, rises & ~falls, False), (-1, falls & ~rises, False)
            for sign, rows, equality in kinds:
                if rows.any():
                    rules.append(LinearConstraint(Map(sign * A[rows], sign * b[rows]), equality, (int(rows.sum()),)))
        return tuple(rules)

    @property
    def composites(self) -> list[Composite]:
        return [term for term in self.terms if isinstance(term, Composite)]

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian's diagonal, for a smooth sum whose terms act entry by entry."""
        parts = []
        for term in self.terms:
            first, second = term.function.derivatives(term.argument(x))
            parts.append((term.argument.adjoint(first), term.argument.squared.adjoint(second)))
        gradients, diagonals = zip(*parts, strict=True) if parts else ([0 * x], [0 * x])
        return reduce(np.add, gradients), reduce(np.add, diagonals)


def _gathered(terms: Sequence[Composite], size: int) -> Composite:
    """Terms of one family as one term, with their arguments stacked."""
    if len(terms) == 1:
        return terms[0]
    family = type(terms[0].function)
    arrays = [np.concatenate([getattr(term.function, field.name) for term in terms]) for field in fields(family)]
    A = sp.vstack([term.argument.matrix(size) for term in terms], format="csr")
    return Composite(family(*arrays), Map(A, np.concatenate([term.argument(np.zeros(size)) for term in terms])))


def _scaled(term: Any, scale: Array) -> Term:
    if isinstance(term, General):
        variable = cp.Variable(len(scale), name=term.variable.name())
        return General(term.expression(cp.multiply(scale, variable)), variable)
    A = term.argument.matrix(len(scale))
    return Composite(
        term.function, Map(sp.csr_array((A.data * scale[A.indices], A.indices, A.indptr), A.shape), term.argument.b)
    )
