"""Two atoms of our own, entered in cvxpy's table of cone forms so that any cvxpy problem may hold them."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms import EXP_ATOMS
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS

from convexreg.trees.expressions import evaluate, rebuilt
from convexreg.trees.variables import Packing


class RunningLogSumExp(Atom):
    """Entry k is  log(exp(a_0) + ... + exp(a_k)).  Written with `log_sum_exp` it would hold n^2 / 2 terms."""

    def numeric(self, values: list[Any]) -> Any:
        return np.logaddexp.accumulate(values[0])

    def shape_from_args(self) -> tuple[int, ...]:
        return self.args[0].shape

    def sign_from_args(self) -> tuple[bool, bool]:
        return self.args[0].is_nonneg(), False

    def is_atom_convex(self) -> bool:
        return True

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return True

    def is_decr(self, idx: int) -> bool:
        return False

    def _grad(self, values: list[Any]) -> list[Any]:
        return [None]

    def cones(self, args: list[Any], solver_context: Any = None) -> tuple[Any, list[Any]]:
        """s_0 >= a_0, and  exp(s_{k-1} - s_k) + exp(a_k - s_k) <= 1."""
        (a,), s = args, cp.Variable(self.size)
        if self.size == 1:
            return s, [s >= a]
        earlier, own, ones = cp.Variable(self.size - 1), cp.Variable(self.size - 1), np.ones(self.size - 1)
        shares = [cp.ExpCone(s[:-1] - s[1:], ones, earlier), cp.ExpCone(a[1:] - s[1:], ones, own)]
        return s, [s[0] >= a[0], *shares, earlier + own <= 1]


class Perspective(Atom):
    """s f(x / s), and at s = 0 its limit. cvxpy's own atom keeps f's variables out of reach, and sets their values."""

    def __init__(self, s: Any, x: Any, f: Any, recession: Any) -> None:
        """`f` and `recession` are trees in a vector of their own, for which x stands."""
        self.f, self.recession = f, recession
        super().__init__(s, x)

    @staticmethod
    def of(atom: PerspectiveAtom, args: list[Any]) -> Perspective:
        packing = Packing(atom.f.variables(), whole=True)
        f, recession = (tree if tree is None else packing.packed(tree) for tree in (atom.f, atom.f_recession))
        return Perspective(args[0], cp.hstack([cp.vec(arg, order="C") for arg in args[1:]]), f, recession)

    def get_data(self) -> Any:
        return [self.f, self.recession]

    def numeric(self, values: list[Any]) -> Any:
        s, x = np.ravel(values[0])[0], values[1]
        if s > 0:
            return s * evaluate(self.f, x / s)
        if s == 0 and (self.recession is not None or not x.any()):
            return evaluate(self.recession, x) if x.any() else np.zeros(self.shape)
        return np.full(self.shape, np.inf if self.f.is_convex() else -np.inf)

    def shape_from_args(self) -> tuple[int, ...]:
        return self.f.shape

    def sign_from_args(self) -> tuple[bool, bool]:
        return self.f.is_nonneg(), self.f.is_nonpos()

    def is_atom_convex(self) -> bool:
        return self.f.is_convex()

    def is_atom_concave(self) -> bool:
        return self.f.is_concave()

    def is_incr(self, idx: int) -> bool:
        return False

    def is_decr(self, idx: int) -> bool:
        return False

    def _grad(self, values: list[Any]) -> list[Any]:
        return [None, None]

    def cones(self, args: list[Any], solver_context: Any = None) -> tuple[Any, list[Any]]:
        s, x = cp.Variable(nonneg=True), cp.Variable(args[1].size)
        theirs = cp.perspective(rebuilt(self.f, lambda _: x), s)
        value, rules = CANON_METHODS[PerspectiveAtom](theirs, theirs.args, solver_context=solver_context)
        return value, [*rules, s == args[0], x == args[1]]


CANON_METHODS.update({RunningLogSumExp: RunningLogSumExp.cones, Perspective: Perspective.cones})  # type: ignore[dict-item]
EXP_ATOMS.append(RunningLogSumExp)
