"""Reduce a Dask array, in one pass, to a small factor that stands in for all its rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from convexreg.declarations import data as dataset
from convexreg.declarations import inputs
from convexreg.declarations.data import Data, Mean
from convexreg.errors import InputError


def reduce(X: Any, y: Any, weights: Any, intercept: bool) -> Data:
    """R of the tall-skinny QR of sqrt(w) [1, X, y]. Its first row holds the means, and the rest
    has the same inner products as the centred data."""
    labels = inputs.column_names(X)
    X, y, w = (_rows(a) for a in (X, y, weights))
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


def _rows(value: Any) -> Any:
    if hasattr(value, "to_dask_array"):
        return value.to_dask_array(lengths=True)
    array = None if value is None else da.asarray(value)
    return array.compute_chunk_sizes() if array is not None and np.isnan(array.size) else array
