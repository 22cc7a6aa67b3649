"""The loss as a block: its cone form, or a local quadratic model where it is smooth."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.cones.canonical import canonical
from convexreg.cones.cones import ZERO, Cones, joined
from convexreg.cones.program import NOTHING, Block, Entries
from convexreg.inputs import EPS, Array, require_memory
from convexreg.problem.design import Design
from convexreg.problem.problem import LossTree, Problem
from convexreg.problem.structure import Smooth
from convexreg.routes.conic.subspace import Subspace
from convexreg.trees import expressions
from convexreg.trees.affine import summands


class Units(NamedTuple):
    """For beta and the level: the size that moves eta by its spread, and the gradient's size."""

    size: Array
    pull: Array


def units(problem: Problem) -> Units:
    if "units" not in problem.cache:
        data = problem.data
        if problem.squared:
            length = float(np.linalg.norm(data.target)) or 1.0
            if data.design.sparse:  # a sparse column meets only some of y
                overlap = data.design.term_sizes(np.abs(data.target), np.zeros(data.p))
                length = float((overlap / (data.norms + 1e-300)).max()) or length
            energy = 2 * length**2
        else:
            length = problem.loss_tree.spread * np.sqrt(data.total)
            energy = _typical_change(problem.loss_tree) or 1.0
        norms = np.append(data.norms, np.sqrt(data.total))
        size = length / np.where(norms > 0, norms, data.norms.max() or 1.0)
        problem.cache["units"] = Units(size, energy / size)
    return problem.cache["units"]


def _typical_change(loss: LossTree) -> float:
    """About how much the loss changes when each eta moves by its spread.

    It goes term by term, so that the rounding of one huge term is not taken for a change.
    """
    n = loss.eta.size
    parts, linear, _ = summands(loss.total, n)
    step = loss.spread * np.sign(np.cos(2.4 * np.arange(n)))
    total = float(np.abs(linear).sum()) * loss.spread
    for weights, atom in parts:
        values = np.array([expressions.evaluate(atom, k * step).ravel() for k in (-1, 0, 1)])
        with np.errstate(invalid="ignore"):
            changes = np.abs(np.diff(values, axis=0))
            changes = np.where(changes > 8 * EPS * np.abs(values[1]), changes, 0.0)
        total += float(np.abs(weights) @ np.nan_to_num(changes, posinf=0.0).mean(axis=0))
    return total / 2


class Local(NamedTuple):
    """A smooth loss near a point: its gradient in (beta, level), and its curvature in each row
    of the design."""

    point: Array
    gradient: Array
    first: Array
    curvature: Array | float


def local(problem: Problem, point: Array) -> Local:
    data, used = problem.data, np.flatnonzero(point[:-1])
    eta = data.design.take(used).predict(point[used])
    second: Array | float = 2.0
    if isinstance(problem.loss, Smooth):
        y, w = data.observed
        first, second = problem.loss.derivatives(eta / np.sqrt(w) + point[-1], y)
        first, level = np.sqrt(w) * first, w @ first
    else:
        first, level = 2 * (eta - data.target), 2 * data.total * point[-1]
    return Local(point, np.append(data.design.correlate(first), level * data.intercept), first, second)


def term_sizes(problem: Problem, at: Local) -> Array:
    """The size of the terms of the gradient; for squared loss, 2 |x_j|' W (|y| + |X| |b|)."""
    data, coef, level = problem.data, at.point[:-1], abs(at.point[-1])
    if problem.squared:
        sizes = data.design.term_sizes(2 * np.abs(data.target), coef, 2.0)
        return np.append(sizes, units(problem).pull[-1] + 2 * data.total * level)
    root = np.sqrt(data.observed[1])
    start = np.abs(at.first) + at.curvature * root * (1 + level)
    return np.append(data.design.term_sizes(start, coef, at.curvature), root @ start)


def curvatures(problem: Problem, at: Local) -> Array:
    """About the diagonal of the Hessian, and never zero."""
    size, pull = units(problem)
    return pull / size if problem.squared else np.maximum(term_sizes(problem, at), 1e-30 * pull) / size


def proximal(point: Array, weights: Array, gradient: Array | float = 0.0) -> Block:
    """gradient'(x - point) + sum weights (x - point)^2 / 2, up to a constant."""
    index = np.arange(len(point))
    return Block(gradient - weights * point, Entries(index, index, weights))


def quadratic(problem: Problem, at: Local, space: Subspace | None = None, gram: bool = True) -> Block:
    """The second-order model of a smooth loss, in all of beta or in the leaders of a subspace."""
    data, shared = problem.data, problem.data.p + 1
    columns, design, gradient = np.arange(data.p), data.design, at.gradient
    if space is not None:
        columns, design, gradient = space.columns, design.combined(space.basis), np.zeros(shared)
        gradient[columns], gradient[-1] = at.gradient[:-1] @ space.basis, at.gradient[-1]
    # The level is apart from beta under squared loss, as it is where there is no intercept.
    ones = None if problem.squared or not data.intercept else np.sqrt(data.observed[1])
    level = Entries(np.array([data.p]), np.array([data.p]), np.array([2 * data.total])) if ones is None else NOTHING
    if gram and not design.sparse and len(columns) <= 2 * design.shape[0]:
        if problem.squared:
            Q = Entries.dense(2 * (design.gram() if space else data.gram), columns, columns)
        else:
            Z, index = design.dense(), columns
            if ones is not None:
                Z, index = np.column_stack([Z, ones]), np.append(columns, data.p)
            Q = Entries.dense((Z.T * at.curvature) @ Z, index, index)
        Q = Entries(*joined([Q, level]))
        return Block(gradient - Q.times(at.point, shared), Q)
    # Otherwise r = sqrt(curvature) eta stands as a variable, and the model is |r|^2 / 2.
    n = design.shape[0]
    link = _link(design, columns, shared, np.broadcast_to(np.sqrt(at.curvature), n), ones)
    pull = at.curvature * (design.predict(at.point[columns]) + (0 if ones is None else ones * at.point[-1]))
    c = np.append(gradient - level.times(at.point, shared), link.c[shared:])
    c[columns] -= design.correlate(pull)
    c[data.p] -= 0 if ones is None else ones @ pull
    own = shared + np.arange(n)
    return replace(link, c=c, Q=Entries(*joined([(own, own, np.ones(n)), level])))


def _link(design: Design, columns: Array, shared: int, scale: Array, ones: Array | None) -> Block:
    """Variables r, with  scale (X beta + ones level) - r = 0."""
    n = design.shape[0]
    rows = np.arange(n)
    parts = [(rows, shared + rows, -np.ones(n))]
    if ones is not None:
        parts.append((rows, np.full(n, shared - 1), scale * ones))
    centred = design.sparse and design.shift is not None and bool(design.shift.any())
    if not design.sparse:
        require_memory(200 * n * len(columns), "The cone program")
        parts.append(Entries.dense(design.dense() * scale[:, None], rows, columns))
    else:
        scale = scale if design.root is None else scale * design.root
        X = sp.coo_array(design.base)
        parts.append((X.row, columns[X.col], X.data * scale[X.row]))
        if centred and design.shift is not None:  # one more variable, mean'beta, keeps X sparse
            parts.append((rows, np.full(n, shared + n), -scale))
            parts.append((np.full(len(columns) + 1, n), np.append(columns, shared + n), np.append(design.shift, -1)))
    A = Entries(*joined(parts))
    count = n + centred
    return Block(np.zeros(shared + count), A=A.where(A.value != 0), b=np.zeros(count), cones=Cones.scalars(ZERO, count))


def predictor(problem: Problem) -> Block:
    """Variables eta, tied to beta and the level."""
    data = problem.data
    root = np.sqrt(data.observed[1])
    return _link(data.design, np.arange(data.p), data.p + 1, 1 / root, root if data.intercept else None)


def conic(problem: Problem) -> Block:
    """The loss as cvxpy compiles it, on eta = level + X beta."""
    if "loss" not in problem.cache:
        tree, link, shared = problem.loss_tree, predictor(problem), problem.data.p + 1
        atoms = expressions.curved_atoms(tree.total, tree.spread * np.cos(2.4 * np.arange(tree.eta.size)), typical=True)
        own = canonical(tree.eta, len(link.c) - shared, expressions.balanced(tree.total, atoms))
        Q = Entries(own.Q.row + shared, own.Q.col + shared, own.Q.value)
        A = Entries(*joined([link.A, (own.A.row + len(link.b), own.A.col + shared, own.A.value)]))
        b, cones = np.concatenate([link.b, own.b]), Cones.product([link.cones, own.cones])
        problem.cache["loss"] = Block(np.concatenate([np.zeros(shared), own.c]), Q, A, b, cones, own.offset)
    return problem.cache["loss"]
