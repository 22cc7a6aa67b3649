"""Constraints  g(x) <= 0  and  g(x) = 0,  as terms that are 0 where they hold.

With a multiplier mu >= 0, the plane under such a term has slope mu'(gradient of g) and excess -mu'g(x).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.power import Power
from cvxpy.constraints import Equality

from convexreg.cones import explicit
from convexreg.cones.canonical import canonical
from convexreg.cones.program import Block, Entries, variable_sizes
from convexreg.inputs import Array
from convexreg.rounding import ROUNDING
from convexreg.terms.general import Form, General, lagrangian
from convexreg.terms.term import Map, Plane, Point, Term
from convexreg.trees import expressions
from convexreg.trees.affine import affine, is_affine_map, pruned, selection

BINDS = 1e-13  # a bound with less slack than this share of its terms may have a multiplier


class Constraint(Term):
    equality = False
    shape: tuple[int, ...] = ()

    def slack(self, x: Point, dual: Any = None) -> tuple[Array, Array]:
        """-g(x), and the size of its terms."""
        raise NotImplementedError

    def multiplier(self, dual: Any) -> Array:
        raise NotImplementedError

    def allowed(self, multiplier: Array) -> Array:
        """The nearest multiplier of the right sign."""
        return multiplier if self.equality else np.maximum(multiplier, 0)


@dataclass(frozen=True, eq=False)
class LinearConstraint(Constraint):
    """A x + b <= 0, or = 0. Its dual variable is the multiplier."""

    argument: Map
    equality: bool = False
    shape: tuple[int, ...] = ()

    @property
    def needs_witness(self) -> bool:  # type: ignore[override]
        return not self.argument.is_selection

    @property
    def has_one_dual(self) -> bool:
        return self.argument.is_echelon

    def cancelling(self, slope: Array, x: Point) -> Any:
        wanted, (slack, scale) = self.argument.preimage(-slope), self.slack(x)
        return wanted if self.equality else np.maximum(wanted, 0) * (slack <= BINDS * scale)

    def value(self, x: Array, terms: Array | None = None) -> Any:
        return self.argument(x)

    def expression(self, x: Any) -> Any:
        return self.argument.A @ x + self.argument.b

    def slack(self, x: Point, dual: Any = None) -> tuple[Array, Array]:
        return 0.0 - self.argument(x.value), self.argument.absolute(x.scale)

    def multiplier(self, dual: Any) -> Array:
        return np.zeros(self.argument.A.shape[0]) if dual is None else dual

    def subgradient(self, x: Point, weight: Any, dual: Any, tolerance: float) -> Plane:
        mu, (slack, scale) = self.multiplier(dual), self.slack(x)
        if not self.equality:
            mu = np.maximum(mu, 0) * (slack <= tolerance * scale)
        return self._plane(mu)._replace(snapped=bool(np.count_nonzero(mu * slack)))

    def minorant(self, x: Point, weight: Any, dual: Any) -> Plane:
        mu = self.allowed(self.multiplier(dual))
        distance = np.maximum(np.abs(self.argument(x.value)) - ROUNDING * self.argument.absolute(x.terms), 0)
        return self._plane(mu)._replace(excess=np.vecdot(np.abs(mu), distance))

    def _plane(self, mu: Array) -> Plane:
        return Plane(self.argument.adjoint(mu), self.argument.absolute.adjoint(np.abs(mu)))


class GeneralConstraint(Constraint, General):
    """tree <= 0, entry by entry."""

    def __init__(self, tree: Any, variable: cp.Variable) -> None:
        super().__init__(cp.vec(tree, order="C"), variable)
        self.shape = tree.shape

    def value(self, x: Array, terms: Array | None = None) -> Any:
        return expressions.evaluate(self.tree, x)

    def form(self, quadratic: bool, *points: Array, typical: bool = False) -> Form:
        """A square in a constraint is always a cone."""
        return super().form(False, *points, typical=typical)

    def _compile(self, tree: Any, quadratic: bool) -> Block:
        return canonical(self.variable, self.variable.size, cp.Constant(0.0), [tree <= 0])

    def slack(self, x: Point, dual: Any = None) -> tuple[Array, Array]:
        slack = 0.0 - self.value(x.value) if self.contains(x.value) else np.full(self.tree.size, -np.inf)
        return slack, self.magnitude(x)

    def multiplier(self, dual: Any) -> Array:
        if dual is None:
            return np.zeros(self.tree.size)
        return self.block(dual.form).bounds.T.times(dual.z, self.tree.size)

    def minorant(self, x: Point, weight: Any, dual: Any) -> Plane:
        if dual is None:  # the zero multiplier
            return Plane(0 * x.terms, 0 * x.terms)
        return lagrangian(self.block(dual.form), x, 0.0, dual, value=0.0)


class ConeSet(GeneralConstraint):
    """The x for which some w has  b - A (x, w)  in the cones of a block."""

    def __init__(self, block: Block) -> None:
        self._block, self.shape = block, (len(block.b),)  # the level, which it ignores, passes for one of w

    def form(self, quadratic: bool, *points: Array, typical: bool = False) -> Form:
        return Form(False, ())

    def block(self, form: Form) -> Block:
        return self._block

    def slack(self, x: Point, dual: Any = None) -> tuple[Array, Array]:
        block, both = self._block, np.append(x.value, dual.auxiliary if dual else [])
        sizes = np.maximum(np.abs(both), variable_sizes(block, x.scale))
        scale = block.cones.shared(block.A.terms(sizes, len(block.b)) + np.abs(block.b))
        return -np.abs(block.cones.project(-block.slack(both)).z), scale  # by Moreau, the way out of the cones

    def multiplier(self, dual: Any) -> Array:
        return np.zeros(self.shape)


class ConeConstraint(ConeSet):
    """One of cvxpy's explicit cones:  `argument`(x) lies in it, where `rows` made that from the constraint's own."""

    def __init__(self, rule: Any, size: int) -> None:
        (self.rows, cones), self.shapes = explicit.rows_of(rule), [arg.shape for arg in rule.args]
        A, b = affine(cp.hstack([cp.vec(arg, order="C") for arg in rule.args]), size)
        self.argument = Map(pruned(self.rows @ A), self.rows @ b)
        entries = self.argument.A.tocoo()
        negated = Entries(entries.row.astype(int), entries.col.astype(int), -entries.data)
        super().__init__(Block(np.zeros(size), A=negated, b=self.argument.b, cones=cones))

    def multiplier(self, dual: Any) -> Array:
        return np.zeros(self.shape) if dual is None else dual.z

    def allowed(self, multiplier: Array) -> Array:
        return self._block.cones.project(multiplier).z

    def by_argument(self, values: Array) -> list[Array]:
        """From one value for each row, an array for each of the constraint's arguments."""
        parts = np.split(values @ self.rows, np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes]))
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=False)]


def nonnegativity(size: int) -> LinearConstraint:
    """x >= 0"""
    return LinearConstraint(Map(selection(np.arange(size), size, -1.0), np.zeros(size)), shape=(size,))


def rule_of(rule: Any, variable: cp.Variable) -> Constraint:
    """The term for a cvxpy constraint."""
    if isinstance(rule, tuple(explicit.KINDS)):
        return ConeConstraint(rule, variable.size)
    if is_affine_map(rule.expr):
        A, b = affine(rule.expr, variable.size)
        return LinearConstraint(Map(pruned(A), b), isinstance(rule, Equality), rule.shape)
    if isinstance(rule, Equality):  # cvxpy calls a power of 1 affine
        return rule_of(expressions.rebuilt(rule, lambda leaf: leaf, _without_power), variable)
    return GeneralConstraint(rule.expr, variable)


def _without_power(atom: Any, args: list[Any]) -> Any:
    return args[0] if isinstance(atom, Power) and atom.p.value == 1 else atom.copy(args)
