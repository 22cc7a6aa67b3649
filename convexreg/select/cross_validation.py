"""K-fold cross-validation, scored as cv.glmnet scores it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from convexreg import inputs, losses
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.model.path import Path
from convexreg.parallel import spread
from convexreg.problem.problem import Problem
from convexreg.select.criteria import Selection, grid_of, path_on

Split = tuple[Array, Array]  # the numbers of the training rows, and of the test rows


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Selection):
    """`score` is the mean loss on held-out rows, and `fold_scores` has one row a fold."""

    score_se: Array
    fold_scores: Array

    @property
    def best_1se(self) -> float:
        """The strongest penalty whose score is within one standard error of the least."""
        order = self.strongest_first
        threshold = self.score[self.index] + self.score_se[self.index]
        return float(self.grid[order][np.argmax(self.score[order] <= threshold)])

    @property
    def summary(self) -> str:
        return f"{super().summary}\nThe one-standard-error choice is {self.parameter} = {self.best_1se:.8g}."


def _splits(model: Model, folds: Any, seed: int) -> list[Split]:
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


def _fold(model: Model, parameter: str, grid: Array, split: Split) -> tuple[Array, float]:
    """The mean held-out loss at each grid value, and the weight held out."""
    train, test = split
    is_root = model.loss is losses.square_root
    if model.weights is not None and not model.weights[test].any():
        raise InputError("A fold holds only rows of zero weight.")
    trained = Model.of(model.problem.on_rows(train))
    if parameter == "lam":  # lam shrinks as the loss does with fewer rows
        share = trained.problem.given.total / model.problem.given.total
        grid = grid * (share**0.5 if is_root else share)
    path = path_on(trained, parameter, grid)
    held = model.problem.on_rows(test)
    totals = _losses(held, path.coefs, _levels_on(held, path))
    if is_root:
        totals = totals**2
    return totals / held.given.total, held.given.total


def _levels_on(held: Problem, path: Path) -> Array:
    """Each fit's centred intercept, measured from the held-out rows' own means."""
    trained = path.model.problem
    ours, theirs = trained.data.x_mean, held.data.x_mean
    mean_shift = (theirs.anchor - ours.anchor) + (theirs.offset - ours.offset)
    return (
        path.levels
        + path.coefs @ mean_shift
        + (trained.origin.anchor - held.origin.anchor)
        + (trained.origin.offset - held.origin.offset)
    )


def _losses(problem: Problem, coefs: Array, levels: Array) -> Array:
    """The loss at each row of `coefs`; for squared loss, in one product."""
    if not problem.squared:
        return np.array([problem.loss_at(coef, level) for coef, level in zip(coefs, levels, strict=True)])
    data, used = problem.data, np.flatnonzero(coefs.any(axis=0))
    residuals = data.target - data.design.take(used).predict(coefs[:, used])
    return np.einsum("ij,ij->i", residuals, residuals) + data.total * levels**2


def cv(
    model: Model,
    *,
    lams: Any = None,
    ts: Any = None,
    s: Any = None,
    folds: Any = 5,
    seed: int = 0,
    n_jobs: int | None = None,
) -> CrossValidation:
    """score = sum_k W_k loss_k / W and score_se^2 = sum_k W_k (loss_k - score)^2 / (W (K - 1)).

    loss_k is the mean loss on fold k, of weight W_k. Centring, scaling and s are worked out in each
    training set, and lam is scaled by that set's share of the weight. `folds` is a number, one
    label a row, a scikit-learn splitter, or (train, test) pairs of row numbers.
    """
    splits = _splits(model, folds, seed)
    if len(splits) < 2:
        raise InputError("Cross-validation needs at least two folds.")
    declared = model.problem.declared.loss
    if declared and declared.trees[0].size == 1 and model.loss is not losses.square_root:
        raise InputError("Cross-validation needs a loss with one entry a row.")
    parameter, grid = grid_of(model, lams, ts, s)
    results = list(spread(partial(_fold, model, parameter, grid), splits, n_jobs, "folds"))
    scores = np.array([mean_loss for mean_loss, _ in results])
    weights = np.array([weight for _, weight in results])
    score = weights @ scores / weights.sum()
    se = np.sqrt(weights @ (scores - score) ** 2 / weights.sum() / (len(splits) - 1))
    return CrossValidation(model, "The cross-validated loss", parameter, grid, score, se, scores)
