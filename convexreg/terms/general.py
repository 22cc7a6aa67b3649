"""Any other convex expression, through the cones that cvxpy makes of it.

For  f(x) = min over w of q(x, w)  subject to  b - A (x, w) in K,  any z in the dual cone gives
f(x) >= q(x, w) - z'(b - A (x, w)).  The right side is convex, so its tangent plane lies under f.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.cones.canonical import canonical
from convexreg.cones.cones import NONNEG
from convexreg.cones.program import Block, variable_sizes
from convexreg.inputs import Array
from convexreg.rounding import ROUNDING
from convexreg.terms.term import Plane, Point, Term
from convexreg.trees import expressions, properties

NEAR_ENOUGH = 6.0  # cones that were balanced for a size within this factor serve as well


class Form(NamedTuple):
    """Which cone form of an expression is meant. Every form states the same function."""

    quadratic: bool  # whether squares may stay in the objective
    sizes: tuple[float, ...]  # what the argument of each curved atom is divided by


class ConeDual(NamedTuple):
    """The witness for a general term: the auxiliary variables w, and the cone multipliers z."""

    form: Form
    auxiliary: Array
    z: Array


def lagrangian(block: Block, x: Point, weight: float, dual: ConeDual, value: float) -> Plane:
    """The tangent plane in x of  weight q - z'(b - A (x, w)),  under a term that is `value` at x."""
    shared, z = len(x.value), block.cones.project(dual.z).z
    if block.cones.iterative:  # these cones project by a subtraction, which a wild z would swamp
        z = block.cones.project(z).z
    # Any w will do. Where the Lagrangian is linear in it take 0, so that a wild w cannot cause rounding.
    both = np.concatenate([x.value, dual.auxiliary * block.is_curved_in[shared:]])
    slope = weight * block.gradient(both) + block.A.T.times(z, len(both))
    size = weight * (np.abs(block.c) + block.Q.terms(both, len(both)))
    size += block.A.T.terms(block.cones.shared(np.abs(z)), len(both))
    height = weight * block.objective(both) - z @ block.slack(both)
    rounding = ROUNDING * (size @ np.concatenate([x.terms, np.abs(both[shared:])]) + np.abs(z) @ np.abs(block.b))
    excess = np.maximum(value - height - rounding, 0.0)
    # The plane must not depend on w, so any slope left in w is charged over w's whole size.
    if (leftover := np.maximum(np.abs(slope) - ROUNDING * size, 0)[shared:]).any():
        excess += leftover @ (np.abs(dual.auxiliary) + variable_sizes(block, x.scale)[shared:])
    return Plane(slope[:shared], size[:shared], float(excess))


class General(Term):
    """`tree`, a scalar expression in `variable`."""

    def __init__(self, tree: Any, variable: cp.Variable) -> None:
        self.tree, self.variable = tree, variable
        self._blocks: dict[Form, Block] = {}
        self._curved = [node for node in expressions.nodes(tree) if expressions.is_curved(node)]
        self.domain = [rule for rule in tree.domain if isinstance(rule, cp.constraints.Inequality) and rule.variables()]

    def contains(self, x: Array) -> bool:
        """Whether x is in the domain, to rounding. Outside it, cvxpy's value means nothing."""
        for rule in self.domain:
            outside = expressions.evaluate(rule.expr, x)
            if (outside > 0).any() and (outside > ROUNDING * properties.magnitude(rule.expr, x, np.abs(x))).any():
                return False
        return True

    def value(self, x: Array, terms: Array | None = None) -> Any:
        if x.ndim > 1:
            return np.array([self.value(row) for row in x])
        return float(expressions.evaluate(self.tree, x)) if self.contains(x) else math.inf

    def expression(self, x: Any) -> Any:
        return expressions.rebuilt(self.tree, lambda _: x)

    def magnitude(self, x: Point) -> Any:
        return properties.magnitude(self.tree, x.value, x.scale)

    def form(self, quadratic: bool, *points: Array, typical: bool = False) -> Form:
        """A form whose cones are well balanced near `points`."""
        if not self._curved or (quadratic and self.tree.is_qpwa() and not typical):  # no cone needs balancing
            return Form(quadratic, ())
        found = expressions.argument_sizes(self.tree, *points, typical=typical)
        sizes = np.array([found.get(id(node), 1.0) for node in self._curved])
        for form in list(self._blocks):
            same_kind = form.quadratic == quadratic and len(form.sizes) == len(sizes)
            if same_kind and np.abs(np.log(sizes / form.sizes)).max() < math.log(NEAR_ENOUGH):
                return form
        return Form(quadratic, tuple(np.exp2(np.round(np.log2(sizes)))))

    def block(self, form: Form) -> Block:
        if form not in self._blocks:
            sizes = {id(node): size for node, size in zip(self._curved, form.sizes, strict=False)}
            self._blocks[form] = self._compile(expressions.balanced(self.tree, sizes), form.quadratic)
        return self._blocks[form]

    def _compile(self, tree: Any, quadratic: bool) -> Block:
        return canonical(self.variable, self.variable.size, tree, quadratic=quadratic)

    def minorant(self, x: Point, weight: Any, dual: Any) -> Plane:
        if dual is None:  # zero lies under a term that is never negative
            height = self.value(x.value) - ROUNDING * properties.magnitude(self.tree, x.value, x.terms)
            return Plane(0 * x.terms, 0 * x.terms, weight * max(height, 0.0) if self.tree.is_nonneg() else math.inf)
        value = self.value(x.value)
        return lagrangian(self.block(dual.form), x, weight, dual, weight * value if math.isfinite(value) else math.inf)

    def subgradient(self, x: Point, weight: Any, dual: Any, tolerance: float) -> Plane:
        """A plane that touches the term is a subgradient, so its excess says how far it is from one."""
        return self.minorant(x, weight, dual)

    def kinks(self, size: int, weight: float, dual: Any) -> Array:
        block = self.block(dual.form)
        pressures = block.cones.shared(np.abs(dual.z)) * (block.cones.kind >= NONNEG)
        return block.A.T.terms(pressures, len(block.c))[:size]
