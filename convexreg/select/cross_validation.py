"""K-fold cross-validation, scored as cv.glmnet scores it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from convexreg import inputs, losses
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.parallel import spread
from convexreg.select.criteria import Selection, grid_of, path_on


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Selection):
    """`score` is the mean loss on held-out rows, and `fold_scores` has one row a fold."""

    score_se: Array
    fold_scores: Array

    @property
    def best_1se(self) -> float:
        """The strongest penalty whose score is within one standard error of the least."""
        order = self.strongest_first
        return float(self.grid[order][np.argmax(self.score[order] <= (self.score + self.score_se)[self.index])])

    @property
    def summary(self) -> str:
        return f"{super().summary}\nThe one-standard-error choice is {self.parameter} = {self.best_1se:.8g}."


def _splits(model: Model, folds: Any, seed: int) -> list[tuple[Array, Array]]:
    n = len(model.y)
    if hasattr(folds, "split") and not isinstance(folds, str):
        return [(np.asarray(train), np.asarray(test)) for train, test in folds.split(model.X, model.y)]
    if isinstance(folds, Integral):
        used = np.arange(n) if model.weights is None else np.flatnonzero(model.weights)
        if not 2 <= int(folds) <= len(used):
            raise InputError(f"folds must be between 2 and the number of rows, {len(used)}; it is {folds}.")
        labels = np.zeros(n, int)
        labels[used] = np.random.default_rng(seed).permutation(len(used)) % int(folds)
    elif np.ndim(folds) != 1 or len(folds) != n:
        raise InputError(f"folds must be a whole number, a splitter, or one label for each of the {n} rows.")
    else:
        if (index := model.problem.given.index) is not None:
            inputs.require_same_row_order(X=index.to_series(), folds=folds)
        labels = np.unique(np.asarray(folds), return_inverse=True)[1]
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(labels.max() + 1)]


def _fold(model: Model, parameter: str, grid: Array, split: tuple[Array, Array]) -> tuple[Array, float]:
    """The mean held-out loss at each grid value, and the weight held out."""
    data, root = model.problem.given, model.loss is losses.square_root
    if model.weights is not None and not model.weights[split[1]].any():
        raise InputError("A fold holds only rows of zero weight.")
    trained = Model.of(model.problem.on_rows(split[0]))
    share = trained.problem.given.total / data.total
    path = path_on(trained, parameter, grid * share ** (0.5 if root else 1) if parameter == "lam" else grid)
    held = model.problem.on_rows(split[1])
    # Carry each fit's level over to the held-out rows' own means.
    ours, theirs = trained.problem, held.data.x_mean
    apart = (theirs.anchor - ours.data.x_mean.anchor) + (theirs.offset - ours.data.x_mean.offset)
    levels = (
        path.levels
        + path.coefs @ apart
        + (ours.origin.anchor - held.origin.anchor)
        + (ours.origin.offset - held.origin.offset)
    )
    if held.squared:
        used = np.flatnonzero(path.coefs.any(axis=0))
        residuals = held.data.target - held.data.design.take(used).predict(path.coefs[:, used])
        totals = np.einsum("ij,ij->i", residuals, residuals) + held.data.total * levels**2
    else:
        totals = np.array([held.loss_at(*point) for point in zip(path.coefs, levels, strict=True)]) ** (1 + root)
    return totals / held.given.total, held.given.total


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
    label a row, or a scikit-learn splitter.
    """
    splits = _splits(model, folds, seed)
    if len(splits) < 2:
        raise InputError("Cross-validation needs at least two folds.")
    declared = model.problem.declared.loss
    if declared and declared.trees[0].size == 1 and model.loss is not losses.square_root:
        raise InputError("Cross-validation needs a loss with one entry a row.")
    parameter, grid = grid_of(model, lams, ts, s)
    scores, weights = map(
        np.array, zip(*spread(partial(_fold, model, parameter, grid), splits, n_jobs, "folds"), strict=True)
    )
    score = weights @ scores / weights.sum()
    se = np.sqrt(weights @ (scores - score) ** 2 / weights.sum() / (len(splits) - 1))
    return CrossValidation(model, "The cross-validated loss", parameter, grid, score, se, scores)
