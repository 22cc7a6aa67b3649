"""Reduce a Dask array, in one pass, to a small factor that stands in for all its rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.problem.data import Data, Mean, prepare


def reduce(X: Any, y: Any, weights: Any, intercept: bool) -> Data:
    """R of the tall-skinny QR of sqrt(w) [1, X, y]. Its first row holds the means, and the rest
    has the same inner products as the centred data."""
    labels = inputs.column_names(X)
    X, y, w = _in_row_blocks(*_in_one_order({"X": X, "y": y, "weights": weights}))
    p = X.shape[1]
    anchor = _anchor(X, y, w)
    # Only R is wanted, and each block's own R keeps Dask from holding on to the rows.
    factor = partial(_block_factor, anchor, labels)
    factors = da.map_blocks(factor, X, y, w, dtype=float, chunks=(p + 2, p + 2), meta=np.empty((0, 0)))
    R, count = dask.compute(da.linalg.tsqr(factors)[1], (w > 0).sum())
    if not count:
        raise InputError("All weights are zero, so no rows are left.")

    offset = R[0, 1:] / R[0, 0]  # the weighted means, less the anchor
    rows = R[1:, 1:]
    spread = np.linalg.norm(rows[:, :p], axis=0)
    if not intercept:  # undo the centring
        rows = np.vstack([R[0, 0] * (anchor + offset), rows])
        anchor, offset = np.zeros(p + 1), np.zeros(p + 1)
    return replace(
        prepare(rows[:, :p].copy(), rows[:, p].copy(), None, False, labels),
        x_mean=Mean(anchor[:p], offset[:p]),
        y_mean=Mean(anchor[p], offset[p]),
        spread=spread,
        intercept=intercept,
        n=int(count),
        total=float(R[0, 0] ** 2),
        kept=None,
    )


def _in_row_blocks(X: Any, y: Any, w: Any) -> tuple[Any, Any, Any]:
    """X, and y and the weights as columns, all cut into the same blocks of whole rows."""
    if X.ndim == 1:
        X = X[:, None]
    n = X.shape[0]
    for label, array in (("X", X), ("y", y), ("weights", w)):
        if array is None:
            continue
        if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or array.shape[0] != n or not array.size:
            raise InputError(
                f"{label} must hold numbers, in the same rows as X; it has shape {array.shape} and type {array.dtype}."
            )
    X = X.rechunk({1: -1})
    if w is None:
        w = da.ones(n, chunks=X.chunks[:1])
    blocks = (X.chunks[0], 1)
    return X, y.reshape(n, 1).rechunk(blocks), w.reshape(n, 1).rechunk(blocks)


def _anchor(X: Any, y: Any, w: Any) -> Array:
    """A row of [X, y] to subtract. Any weighted row is near enough to large means to save their digits."""
    X, y, w = (np.asarray(block, dtype=float) for block in dask.compute(X.blocks[0], y.blocks[0], w.blocks[0]))
    if not w.max() > 0:
        return np.zeros(X.shape[1] + 1)
    heaviest = np.argmax(w)
    return np.nan_to_num(np.append(X[heaviest], y[heaviest]), posinf=0, neginf=0)


def _block_factor(anchor: Array, labels: tuple[str, ...] | None, X: Any, y: Any, w: Any) -> Array:
    """R of sqrt(w) [1, [X, y] - anchor] for one block of rows, padded with zeros to a square."""
    for label, part in (("X", X), ("y", y), ("weights", w)):
        inputs.require_unmasked(part, f"A block of {label}")
        inputs.require_finite(part, f"A block of {label}", labels if label == "X" else None)
    width = X.shape[1] + 2
    block = np.empty((len(X), width), order="F")
    block[:, :1], block[:, 1:-1], block[:, -1:] = 1, X, y
    block[:, 1:] -= anchor
    block *= np.sqrt(inputs.weights(w, "weights"))[:, None]
    factor = np.linalg.qr(block, mode="r")
    return np.vstack([factor, np.zeros((width - len(factor), width))])


def _in_one_order(given: dict[str, Any]) -> list[Any]:
    """X, y and the weights as Dask arrays, whose rows belong together each time they are computed."""
    present = {label: value for label, value in given.items() if value is not None}
    for label, value in present.items():
        inputs.require_collected(value, label)
        inputs.require_convertible(value, label)
    if all(hasattr(value, "to_dask_array") and inputs.shuffles(value) for value in present.values()):
        arrays = _from_one_graph(present)
    else:
        arrays = {label: _array(value) for label, value in present.items()}
        _require_same_shuffles(arrays)
        _require_same_labels(present)
    return [arrays.get(label) for label in given]


def _from_one_graph(frames: dict[str, Any]) -> dict[str, Any]:
    """Dask would shuffle each frame on its own, so join them before they become arrays."""
    X, *others = map(_as_frame, frames.values())
    if any(len(other.columns) != 1 for other in others):
        raise InputError("y and the weights must have one column each.")
    p = len(X.columns)
    columns = {f"convexreg {k}": other[other.columns[0]] for k, other in enumerate(others)}
    whole = _array(X.assign(**columns))
    parts = [whole[:, :p], *(whole[:, p + k] for k in range(len(others)))]
    return dict(zip(frames, parts, strict=True))


def _require_same_shuffles(arrays: dict[str, Any]) -> None:
    shuffles = {label: inputs.shuffles(array) for label, array in arrays.items()}
    for label in arrays:
        if shuffles[label] != shuffles["X"]:
            raise InputError(
                f"After a merge, a sort or a shuffle, Dask may give the rows of X and {label} in different "
                "orders. Pass both as columns of one Dask frame, or call persist() on that frame first."
            )


def _require_same_labels(given: dict[str, Any]) -> None:
    labelled = {label: value for label, value in given.items() if hasattr(value, "loc")}
    if len(labelled) > 1:
        without_columns = dask.compute(*(_as_frame(value)[[]] for value in labelled.values()))
        inputs.require_same_row_order(**dict(zip(labelled, without_columns, strict=True)))


def _as_frame(value: Any) -> Any:
    return value if value.ndim == 2 else value.to_frame()


def _array(value: Any) -> Any:
    """A Dask array whose blocks have known lengths, none of them zero."""
    if hasattr(value, "loc"):
        dtypes = value.dtypes if value.ndim == 2 else [value.dtype]
        if all(dtype.kind in "biuf" for dtype in dtypes):
            value = value.astype(float)
        value = value.to_dask_array(lengths=True) if inputs.is_dask(value) else value.to_numpy()
    array = da.asanyarray(value)  # which keeps a mask
    if np.isnan(array.size):
        array = array.compute_chunk_sizes()
    if array.size and array.ndim:
        array = array.rechunk({0: tuple(length for length in array.chunks[0] if length)})
    return array
