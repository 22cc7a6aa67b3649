"""Folds, from a number, labels, a splitter or pairs of row numbers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.model import Model

Split = tuple[Array, Array]  # the numbers of the training rows, and of the test rows


def splits_of(model: Model, folds: Any, seed: int) -> list[Split]:
    if isinstance(folds, Integral):
        return _from_labels(_random_labels(model, int(folds), seed))
    if hasattr(folds, "split") and not isinstance(folds, str):
        return _from_pairs(model, _ask_splitter(model, folds))
    if isinstance(folds, Iterator):
        folds = list(folds)
    if isinstance(folds, list | tuple) and any(isinstance(entry, list | tuple | np.ndarray) for entry in folds):
        return _from_pairs(model, folds)
    return _from_labels(_given_labels(model, folds))


def _random_labels(model: Model, count: int, seed: int) -> Array:
    """Folds of equal size, but for rows of zero weight."""
    n = len(model.y)
    used = np.arange(n) if model.weights is None else np.flatnonzero(model.weights)
    if not 2 <= count <= len(used):
        raise InputError(f"folds must be between 2 and the number of rows, {len(used)}; it is {count}.")
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be None or a whole number that is not negative; it is {seed!r}.") from None
    labels = np.zeros(n, int)
    labels[used] = generator.permutation(len(used)) % count
    return labels


def _given_labels(model: Model, folds: Any) -> Array:
    """The caller's labels as 0, 1, ..., in sorted order."""
    n = len(model.y)
    inputs.require_same_row_order(X=_row_labels(model), folds=folds)
    folds = inputs.computed(folds)
    if np.ndim(folds) != 1 or len(folds) != n:
        raise InputError(
            f"folds must be a whole number, a splitter, (train, test) pairs, or one label for each of the {n} rows."
        )
    inputs.require_unmasked(folds, "folds")
    for row, label in enumerate(folds):
        if inputs.is_missing(label):
            raise InputError(f"folds has no label for row {row} (counting from 0).")
    try:
        return np.unique(np.asarray(folds), return_inverse=True)[1]
    except TypeError:
        raise InputError("The labels in folds must be all numbers or all text.") from None


def _row_labels(model: Model) -> Any:
    """A Series with the index of the caller's rows, if they had one."""
    index = model.problem.given.index
    return None if index is None else index.to_series()


def _from_labels(labels: Array) -> list[Split]:
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(labels.max() + 1)]


def _ask_splitter(model: Model, splitter: Any) -> list[Any]:
    X, y = model.X, model.y
    try:
        return list(splitter.split(X, y))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(splitter).__name__} could not split the rows ({error}) "
            "If it needs groups, pass folds=splitter.split(X, y, groups)."
        ) from error


def _from_pairs(model: Model, pairs: Iterable[Any]) -> list[Split]:
    splits = []
    for k, pair in enumerate(pairs):
        try:
            train, test = pair
        except (TypeError, ValueError):
            raise InputError(f"Entry {k} of folds is not a (train, test) pair.") from None
        train, test = _row_numbers(model, train, k), _row_numbers(model, test, k)
        if (shared := np.isin(test, train, kind="table")).any():
            raise InputError(f"Fold {k} has row {test[shared][0]} in both its training set and its test set.")
        splits.append((train, test))
    return splits


def _row_numbers(model: Model, given: Any, fold: int) -> Array:
    """One part of a fold, given as row numbers or as one truth value a row."""
    rows, n = np.asarray(given), len(model.y)
    if rows.dtype == bool and rows.shape == (n,):
        inputs.require_same_row_order(X=_row_labels(model), folds=given)
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows) or rows.min() < 0 or rows.max() >= n:
        raise InputError(f"Each part of fold {fold} must hold one or more row numbers, from 0 to {n - 1}.")
    return rows
