"""Reduce a Dask array, in one pass, to a small factor that stands in for all its rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.problem import data as dataset
from convexreg.problem.data import Data, Mean

SHUFFLES = ("diskshuffle", "shuffle-transfer", "hash-join")  # Dask's names for them, alone and on a cluster


def reduce(X: Any, y: Any, weights: Any, intercept: bool) -> Data:
    """R of the tall-skinny QR of sqrt(w) [1, X, y]. Its first row holds the means, and the rest
    has the same inner products as the centred data."""
    labels = inputs.column_names(X)
    X, y, w = _in_one_order({"X": X, "y": y, "weights": weights})
    X = X[:, None] if X.ndim == 1 else X
    for label, array in (("X", X), ("y", y), ("weights", w)):
        if array is not None and (
            array.dtype.kind not in "biuf" or array.shape[0] != X.shape[0] or not array.size or array.ndim > 2
        ):
            raise InputError(
                f"{label} must hold numbers, in the same rows as X; it has shape {array.shape} and type {array.dtype}."
            )
    X, (n, p) = X.rechunk({1: -1}), X.shape
    y, w = (a.reshape(n, 1).rechunk((X.chunks[0], 1)) for a in (y, da.ones(n, chunks=X.chunks[:1]) if w is None else w))
    # Any weighted row is near enough to the means to keep large ones from costing digits.
    top = [np.asarray(a, dtype=float) for a in dask.compute(X.blocks[0], y.blocks[0], w.blocks[0])]
    anchor = np.nan_to_num(np.append(*(a[np.argmax(top[2])] for a in top[:2])), posinf=0, neginf=0) * (top[2].max() > 0)
    del top

    def weighted(X: Any, y: Any, w: Any) -> Any:
        block = np.empty((len(X), p + 2), order="F")
        block[:, :1], block[:, 1:-1], block[:, -1:] = 1, X, y
        for label, part in (("X", X), ("y", y), ("weights", w)):
            inputs.require_unmasked(part, f"A block of {label}")
            inputs.require_finite(part, f"A block of {label}", labels if label == "X" else None)
        block[:, 1:] -= anchor
        block *= np.sqrt(inputs.weights(w, "weights"))[:, None]
        # Only R is wanted, and each block's own R keeps Dask from holding on to the rows.
        factor = np.linalg.qr(block, mode="r")
        return np.vstack([factor, np.zeros((p + 2 - len(factor), p + 2))])

    factors = da.map_blocks(weighted, X, y, w, dtype=float, chunks=(p + 2, p + 2), meta=np.empty((0, 0)))
    R, count = dask.compute(da.linalg.tsqr(factors)[1], (w > 0).sum())
    if not count:
        raise InputError("All weights are zero, so no rows are left.")
    offset, total, centred = R[0, 1:] / R[0, 0], float(R[0, 0] ** 2), R[1:, 1:]
    spread = np.linalg.norm(centred[:, :p], axis=0)
    if not intercept:
        centred, anchor, offset = (np.vstack([R[0, 0] * (anchor + offset), centred]), 0 * anchor, 0 * offset)
    small = dataset.prepare(centred[:, :p].copy(), centred[:, p].copy(), None, False, labels)
    small = replace(small, x_mean=Mean(anchor[:p], offset[:p]), y_mean=Mean(anchor[p], offset[p]), spread=spread)
    return replace(small, intercept=intercept, n=int(count), total=total, kept=None)


def _in_one_order(given: dict[str, Any]) -> list[Any]:
    """X, y and the weights as Dask arrays, whose rows belong together each time they are computed."""
    present = {label: value for label, value in given.items() if value is not None}
    for label, value in present.items():
        inputs.require_no_categories(value, label)
    frames = {label: value for label, value in present.items() if hasattr(value, "to_dask_array")}
    if len(frames) == len(present) and all(_shuffles(frame) for frame in frames.values()):
        arrays = _from_one_graph(frames)
    else:
        arrays = {label: _array(value) for label, value in present.items()}
        for label, array in arrays.items():
            if _shuffles(array) != _shuffles(arrays["X"]):
                raise InputError(
                    f"After a merge, a sort or a shuffle, Dask may give the rows of X and {label} in different "
                    "orders. Pass both as columns of one Dask frame, or call persist() on that frame first."
                )
        _require_same_labels(present)
    return [arrays.get(label) for label in given]


def _shuffles(collection: Any) -> set[str]:
    """The steps of a graph that leave the order of the rows to chance."""
    graph = (collection.optimize() if hasattr(collection, "optimize") else collection).dask
    names = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
    return {name for name in names if name.startswith(SHUFFLES)}


def _from_one_graph(frames: dict[str, Any]) -> dict[str, Any]:
    """Dask would shuffle each frame on its own, so join them before they become arrays."""
    X, *others = (frame if frame.ndim == 2 else frame.to_frame() for frame in frames.values())
    if any(len(other.columns) != 1 for other in others):
        raise InputError("y and the weights must have one column each.")
    p, columns = len(X.columns), {f"convexreg {k}": other[other.columns[0]] for k, other in enumerate(others)}
    whole = _array(X.assign(**columns))
    return dict(zip(frames, [whole[:, :p], *(whole[:, p + k] for k in range(len(others)))], strict=True))


def _require_same_labels(given: dict[str, Any]) -> None:
    labelled = {label: value for label, value in given.items() if hasattr(value, "loc")}
    if len(labelled) > 1:
        empty = [(value if value.ndim == 2 else value.to_frame())[[]] for value in labelled.values()]
        inputs.require_same_row_order(**dict(zip(labelled, dask.compute(*empty), strict=True)))


def _array(value: Any) -> Any:
    if hasattr(value, "loc"):
        dtypes = value.dtypes if value.ndim == 2 else [value.dtype]
        value = value.astype(float) if all(dtype.kind in "biuf" for dtype in dtypes) else value
        value = value.to_dask_array(lengths=True) if inputs.is_dask(value) else value.to_numpy()
    array = da.asanyarray(value)  # which keeps a mask
    array = array.compute_chunk_sizes() if np.isnan(array.size) else array
    return array.rechunk({0: tuple(filter(None, array.chunks[0]))}) if array.size and array.ndim else array
