"""The loss as a block: its cone form, or a local quadratic model where it is smooth."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.cones.cones import ZERO, Cones, joined
from convexreg.cones.program import NOTHING, Block, Entries, stack
from convexreg.inputs import EPS, Array
from convexreg.memory import require_memory
from convexreg.problem.design import Design
from convexreg.problem.problem import Problem
from convexreg.rounding import ROUNDING, TINY, noise, numerical_rank, signs
from convexreg.routes.conic.blocks import Compiled, Compiler
from convexreg.routes.conic.subspace import Subspace
from convexreg.terms.general import General
from convexreg.terms.groups import Groups
from convexreg.terms.term import Map
from convexreg.trees import expressions
from convexreg.trees.affine import summands

TRUSTED_STEP = 0.1  # over such a step in eta, a logistic or exponential term is nearly its parabola
STEEPER = 1.6  # under 2, so that a step which stays below such a parabola still gains
MAX_SPECTRAL = 2e6  # entries of X, past which its dense singular vectors are too costly in a cone program


class Form(Enum):
    """Ways to state the quadratic model of a smooth loss."""

    GRAM = "X'X: the quickest, but it squares the condition number"
    LINK = "variables for X beta"
    SPECTRAL = "variables along the singular vectors of X: the most accurate"


class Units(NamedTuple):
    """For beta and the level: the size that moves eta by its spread, and the gradient's size."""

    size: Array
    force: Array


def units(problem: Problem) -> Units:
    if "units" not in problem.cache:
        data, length = problem.data, problem.spread * np.sqrt(problem.data.total)
        if problem.squared and data.design.sparse:  # a sparse column meets only some of y
            overlap = data.design.correlate_sizes(np.abs(data.target), np.ones(data.p, bool))
            length = float((overlap / data.lengths).max()) or length
        energy = 2 * length**2 if problem.squared else _typical_change(problem) or 1.0
        size = length / np.append(data.lengths, np.sqrt(data.total))
        problem.cache["units"] = Units(size, energy / size)
    return problem.cache["units"]


def _typical_change(problem: Problem) -> float:
    """About how much the loss changes when each eta moves by its spread.

    It goes entry by entry, so that the rounding of one huge term is not taken for a change.
    """
    step, total = problem.spread * signs(problem.data.n), 0.0
    for term in problem.loss.terms:
        if isinstance(term, General):
            total += _change_in_tree(term.tree, step)
        elif isinstance(term.function, Groups):
            total += float(term.function.value(term.argument(step) - term.argument(0 * step)))
        else:
            moves = Map(term.argument.absolute.A)(np.abs(step))
            total += float(np.mean([term.function.steepness(term.argument(k * step)) @ moves for k in (-1, 1)]))
    return total / 2 if np.isfinite(total) else 0.0


def _change_in_tree(tree: Any, step: Array) -> float:
    total = 0.0
    for weights, atom in summands(tree, len(step))[0]:
        values = np.array([expressions.evaluate(atom, k * step).ravel() for k in (-1, 0, 1)])
        with np.errstate(invalid="ignore"):
            changes = np.abs(np.diff(values, axis=0))
            changes = np.where(changes > ROUNDING * np.abs(values[1]), changes, 0.0)
        total += float(np.abs(weights) @ np.nan_to_num(changes, posinf=0.0).mean(axis=0))
    return total


class Local(NamedTuple):
    """A smooth loss near a point: its gradient in (beta, level), and its first and second
    derivatives in each row of the weighted design."""

    point: Array
    gradient: Array
    first: Array
    curvature: Array


def local(problem: Problem, point: Array) -> Local:
    data, root = problem.data, problem.predictor.root
    fit = data.design.predict_sparsely(point[:-1])
    if root is None:
        first, second, in_level = 2 * (fit - data.target), np.full(len(fit), 2.0), 2 * data.total * point[-1]
    else:
        first, second = problem.loss.derivatives(fit / root + point[-1])
        first, second, in_level = first / root, second / root**2, first.sum()
    return Local(point, np.append(data.design.correlate(first), in_level * data.intercept), first, second)


def gradient_terms(problem: Problem, at: Local) -> Array:
    """The size of the terms of the gradient; for squared loss, 2 |x_j|' W (|y| + |X| |b|)."""
    data, root, level = problem.data, problem.predictor.root, abs(at.point[-1])
    fit = data.design.predict_with_terms(at.point[:-1])[1]
    if root is None:
        rows, in_level = 2 * (np.abs(data.target) + fit), units(problem).force[-1] + 2 * data.total * level
    else:
        rows = np.abs(at.first) + at.curvature * (root * (problem.spread + level) + fit)
        in_level = root @ rows
    return np.append(data.design.correlate_sizes(rows, np.ones(data.p, bool)), in_level)


def trusted_share(problem: Problem, at: Local, step: Array, moved: Array) -> float:
    """How much of a Newton step to take: as far as the loss stays under a slightly steeper parabola."""
    bend = problem.loss.hessian(problem.eta(at.point[:-1], at.point[-1]), moved[:, None]).item()
    value, share = problem.loss_at(at.point[:-1], at.point[-1]), 1.0
    while share * np.abs(moved).max() > TRUSTED_STEP * problem.spread:
        trial = at.point + share * step
        if problem.loss_at(trial[:-1], trial[-1]) <= value + share * (at.gradient @ step + STEEPER / 2 * bend):
            break
        share /= 2
    return share


def curvatures(problem: Problem, at: Local) -> Array:
    """About the diagonal of the Hessian, and never zero."""
    size, force = units(problem)
    return force / size if problem.squared else np.maximum(gradient_terms(problem, at), EPS**2 * force) / size


def proximal(point: Array, weights: Array, gradient: Array | float = 0.0) -> Block:
    """gradient'(x - point) + sum weights (x - point)^2 / 2, up to a constant."""
    index = np.arange(len(point))
    return Block(gradient - weights * point, Entries(index, index, weights))


def quadratic(problem: Problem, at: Local, space: Subspace | None = None, form: Form = Form.GRAM) -> Block:
    """The second-order model of a smooth loss, in all of beta or in the leaders of a subspace."""
    data, shared = problem.data, problem.data.p + 1
    columns, design, gradient = np.arange(data.p), data.design, at.gradient
    if space is not None:
        columns, design, gradient = space.columns, design.combined(space.basis), np.zeros(shared)
        gradient[columns], gradient[-1] = at.gradient[:-1] @ space.basis, at.gradient[-1]
    # The level is apart from beta under squared loss, as it is where there is no intercept.
    ones = None if problem.squared or not data.intercept else np.sqrt(data.observed[1])
    level = _level_apart(problem) if ones is None else NOTHING
    is_small = not design.sparse and len(columns) <= 2 * design.shape[0]
    if (form is Form.GRAM and is_small) or problem.loss.is_coupled:
        Q = Entries(*joined([_hessian(problem, at, design, columns, ones), level]))
        return Block(gradient - Q.times(at.point, shared), Q)
    # Otherwise r = sqrt(curvature) eta stands as a variable, and the model is |r|^2 / 2.
    n = design.shape[0]
    link = _link(design, columns, shared, np.broadcast_to(np.sqrt(at.curvature), n), ones)
    eta = design.predict(at.point[columns])
    force = at.curvature * (eta if ones is None else eta + ones * at.point[-1])
    c = np.append(gradient - level.times(at.point, shared), link.c[shared:])
    c[columns] -= design.correlate(force)
    if ones is not None:
        c[data.p] -= ones @ force
    own = shared + np.arange(n)
    return replace(link, c=c, Q=Entries(*joined([(own, own, np.ones(n)), level])))


def _level_apart(problem: Problem) -> Entries:
    """The Hessian of  total level^2."""
    place = np.array([problem.data.p])
    return Entries(place, place, np.array([2 * problem.data.total]))


def _hessian(problem: Problem, at: Local, design: Design, columns: Array, ones: Array | None) -> Entries:
    """Z' diag(curvature) Z,  for Z = [design, ones]."""
    if problem.squared:
        return Entries.dense(
            2 * (problem.data.gram if design is problem.data.design else design.gram()), columns, columns
        )
    Z = design.dense()
    if problem.loss.is_coupled:
        eta, root = problem.eta(at.point[:-1], 0.0), np.sqrt(problem.data.observed[1])
        return Entries.dense(problem.loss.hessian(eta, Z / root[:, None]), columns, columns)
    if ones is not None:
        Z, columns = np.column_stack([Z, ones]), np.append(columns, problem.data.p)
    return Entries.dense((Z.T * at.curvature) @ Z, columns, columns)


def has_spectral_form(problem: Problem) -> bool:
    rows, p = problem.data.design.shape
    is_small = rows * p <= MAX_SPECTRAL and min(rows, p) * p <= MAX_SPECTRAL / 8
    return is_small and problem.smooth and not problem.loss.is_coupled


def spectral(problem: Problem, at: Local, size: Array) -> Block:
    """The second-order model in  w = V'(x - point) / size,  where  sqrt(curvature) X diag(size) = U D V'.

    The rows that define w are orthogonal and its Hessian D^2 is diagonal, so nothing is squared that cancels.
    """
    data, shared, root = problem.data, problem.data.p + 1, np.sqrt(at.curvature + TINY)
    has_level = not problem.squared and data.intercept
    X = np.column_stack([data.design.dense(), np.sqrt(data.observed[1])]) if has_level else data.design.dense()
    columns = np.arange(X.shape[1])
    U, d, Vt = np.linalg.svd(root[:, None] * X * size[columns], full_matrices=False)
    rank = int(np.count_nonzero(d > ROUNDING * d[0]))
    rows, V = np.arange(rank), Vt[:rank] / size[columns]
    A = Entries(*joined([Entries.dense(V, rows, columns), (rows, shared + rows, -np.ones(rank))]))
    Q = Entries(shared + rows, shared + rows, d[:rank] ** 2)
    Q = Q if has_level else Entries(*joined([Q, _level_apart(problem)]))
    c = np.concatenate([np.zeros(shared), d[:rank] * (at.first / root @ U[:, :rank])])
    return Block(c, Q, A, V @ at.point[columns], Cones.scalars(ZERO, rank))


def drift(problem: Problem, point: Array, error: float) -> Array | None:
    """How far a relative `error` in the gradient would move beta, if the loss alone held it; None if it does not.

    A convex penalty or constraint can only hold it more firmly.
    """
    data = problem.data
    if not problem.loss.acts_entry_by_entry or data.p > data.n or data.design.shape[0] * data.p > MAX_SPECTRAL:
        return None
    at, X = local(problem, point), data.design.dense() / data.lengths
    if not problem.squared and data.intercept:
        X = np.column_stack([X, np.sqrt(data.observed[1] / data.total)])
    weighted = np.sqrt(at.curvature)[:, None] * X
    if not np.isfinite(weighted).all():
        return None
    _, d, Vt = np.linalg.svd(weighted, full_matrices=False)
    if numerical_rank(d) < X.shape[1]:
        return None
    V, miss = Vt[:, : data.p].T, error * noise(data.p) * gradient_terms(problem, at)[:-1] / data.lengths
    return V @ (miss @ V / d**2) / data.lengths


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


def _compiled(problem: Problem) -> tuple[Block, Compiled]:
    """The link from (beta, level) to eta, and the loss's terms in eta."""
    if "loss terms" not in problem.cache:
        link, n = predictor(problem), problem.data.n
        compiler = Compiler(problem.loss.terms, n, more=len(link.c) - problem.data.p - 1 - n)
        problem.cache["loss terms"] = link, compiler.near([problem.spread * signs(n)], typical=True)
    return problem.cache["loss terms"]


def conic(problem: Problem) -> Block:
    """The loss in cones, on eta = level + X beta."""
    if "loss" not in problem.cache:
        link, terms = _compiled(problem)
        problem.cache["loss"] = stack([link, terms.block.widened(0, problem.data.p + 1)], len(link.c))
    return problem.cache["loss"]


def duals(problem: Problem, own: Array, z: Array) -> tuple[Any, ...]:
    """The loss's dual variables, from the own variables and the multipliers of its block."""
    link, terms = _compiled(problem)
    return terms.duals(own[len(link.c) - problem.data.p - 1 :], z[len(link.b) :], 1.0)
