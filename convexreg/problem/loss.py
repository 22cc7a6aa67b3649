"""The loss: declared on every row, taken on some of them, added up, and read as terms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg import losses
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.problem import links
from convexreg.problem.data import Data, Mean, prepare
from convexreg.problem.declaration import Declaration, called, with_own_constraints
from convexreg.terms.recognise import recognise_loss
from convexreg.terms.smooth import Square
from convexreg.terms.sums import Sum
from convexreg.terms.term import Composite
from convexreg.trees import affine
from convexreg.trees.expressions import rebuilt
from convexreg.trees.rows import Sample, terms_by_row
from convexreg.trees.variables import Packing


def declared(function: Callable[..., Any], data: Data) -> Declaration | None:
    """On every row, so that what it holds for each row stays in step with y. The default needs no rows: it is None."""
    if function is losses.squared:
        return None
    _, y, w = data.rows
    eta = cp.Variable(losses.shape_of_eta(function, y), name="eta")
    try:
        stated = called(function, "loss", eta, y)
    except InputError:
        if w is None or w.all():
            raise
        weighted = np.where(w > 0, np.arange(len(y)), w.argmax())  # a y of no weight may be anything
        stated = called(function, "loss", eta, y[weighted])
    tree, *rules = with_own_constraints(stated, "loss", eta)
    return Declaration(
        function, eta, [cp.sum(tree, axis=1) if tree.shape == eta.shape and eta.ndim == 2 else tree, *rules]
    )


def on_rows(loss: Declaration | None, rows: Array, y: Array) -> Declaration | None:
    """`y` is that of these rows."""
    if loss is None:
        return None
    if loss.function is losses.cox:  # its risk sets are those of the rows at hand
        return Declaration(losses.cox, eta := cp.Variable(len(rows), name="eta"), [losses.cox(eta, y)])
    sample = Sample(loss.variable.shape[0], rows)
    tree, rules = sample.loss(loss.trees[0]), [sample.constraint(rule) for rule in loss.trees[1:]]
    return Declaration(loss.function, sample.copy(loss.variable), [tree, *rules, *sample.bounds()])


def total(loss: Declaration | None, data: Data, with_offset: bool = True) -> Declaration:
    """sum_i w_i loss(eta_i + offset_i, y_i) over the rows of positive weight, and then the loss's constraints."""
    y, w = data.observed
    if loss is None:
        eta = cp.Variable(y.shape, name="eta")
        squares = losses.squared(eta, y)
        loss = Declaration(losses.squared, eta, [cp.sum(squares, axis=1) if y.ndim == 2 else squares])
    elif len(y) < len(data.rows.y):
        loss = on_rows(loss, np.flatnonzero(data.rows.weights), y)  # type: ignore[arg-type]
    assert loss is not None
    eta, trees = loss.variable, [cp.sum(loss.trees[0]) if (w == 1).all() else _weighted(loss, y, w), *loss.trees[1:]]
    if loss.trees[0].shape != w.shape and loss.trees[0].size != 1:
        raise InputError(f"The loss must have one entry a row, or be a scalar; its shape is {loss.trees[0].shape}.")
    if data.offset is not None and with_offset:
        if data.offset.shape[1:] != eta.shape[1:]:
            raise InputError(f"offset must have the shape of eta, {(len(data.offset), *eta.shape[1:])}.")
        trees = Declaration(loss.function, eta, trees).at(eta + data.of_weighted_rows(data.offset))
    return Declaration(loss.function, eta, trees)


def _weighted(loss: Declaration, y: Array, w: Array) -> Any:
    terms = loss.trees[0]
    if loss.function is losses.square_root:
        return cp.norm2(cp.multiply(np.sqrt(w), terms.args[0]))
    if loss.function is losses.cox:
        return w @ losses.cox(loss.variable, y, w)
    if terms.shape != w.shape and not loss.further:
        raise InputError(f"The loss must have one entry a row when there are weights; its shape is {terms.shape}.")
    in_order = terms_by_row(terms, len(w))  # a weight belongs to the row that a term reads
    if in_order is None and terms.shape != w.shape:
        raise InputError("This loss ties rows together, so its rows can have no weights.")
    return w @ (terms if in_order is None else in_order)


class Loss(NamedTuple):
    """The loss as terms, in a vector that holds eta less the origin, and then the loss's own variables."""

    data: Data  # the caller's, unless a typed squared loss brings its own weights or targets
    squared: bool  # whether the loss is |data.target - data.design beta|^2
    terms: Sum
    origin: Mean  # what eta, and so the level, is measured from
    spread: float  # the typical size of eta


def packed(total: Declaration) -> tuple[Any, cp.Variable]:
    """The total as a tree in one vector."""
    if total.variable.ndim == 1 and not total.further:
        return total.trees[0], total.variable
    packing = Packing([total.variable, *total.further])
    return rebuilt(total.trees[0], packing.expression), packing.vector


def read(total: Declaration | None, given: Data) -> Loss:
    if total is None:
        return of_squares(given)
    tree, vector = packed(total)
    terms = recognise_loss(tree, vector)
    if vector is total.variable and not total.trees[1:] and (data := as_least_squares(given, terms)) is not None:
        return of_squares(data)
    # Any origin gives the same problem. The median of the places where terms bend keeps it accurate.
    is_eta = np.arange(vector.size) < total.variable.size
    bends = np.zeros(1) if terms.is_coupled else links.bends(tree, 1.0 * is_eta)
    origin = float(np.median(bends)) if given.intercept else 0.0
    distances = np.abs(bends - origin)
    spread = terms.natural_spread or (float(np.median(distances[distances > 0])) if distances.any() else 1.0)
    centred = recognise_loss(affine.translated(tree, vector, origin * is_eta), vector) if origin else terms
    return Loss(given, False, centred, Mean(origin, 0.0), spread)


def of_squares(data: Data) -> Loss:
    target = data.target.ravel()
    spread = data.length / (data.total * (len(target) // len(data.target))) ** 0.5
    return Loss(data, True, Sum.of_squares(target), data.y_mean, spread or 1.0)


def as_least_squares(given: Data, loss: Sum) -> Data | None:
    """The data for which the loss is the plain RSS, if it is  sum_i w_i (eta_i - y_i)^2  for some w and y."""
    term = loss.terms[0] if len(loss.terms) == 1 else None
    if not isinstance(term, Composite) or not isinstance(term.function, Square) or loss.constant:
        return None
    A, b = term.argument.matrix(given.n), term.argument(np.zeros(given.n))
    if not term.argument.reads_one_entry_a_row or not np.array_equal(A.indices, np.arange(given.n)):
        return None
    targets, weights = -b / A.data + 0.0, term.function.weights * A.data**2
    if np.array_equal(targets, given.response) and np.array_equal(weights, given.observed[1]):
        return given
    X, _, w = given.rows
    used = slice(None) if w is None else w > 0
    y, w = np.zeros((2, X.shape[0]))
    y[used], w[used] = targets, weights
    if np.array_equal(weights, given.observed[1]):
        return given.with_response(y)
    return replace(prepare(X, y, w, given.intercept, given.labels), unrounded=(given.unrounded[0], None, None))
