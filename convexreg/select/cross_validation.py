"""K-fold cross-validation, scored as cv.glmnet scores it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from convexreg import losses
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.parallel import spread
from convexreg.problem import several
from convexreg.report import Report, Table, number
from convexreg.select.criteria import GRID_KEYWORDS, Selection, grid_of
from convexreg.select.folds import Split, splits_of
from convexreg.select.held_out import losses_on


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


@dataclass(frozen=True, eq=False, repr=False)
class JointCrossValidation(Report):
    """`score` and `score_se` have an axis for each of several penalties, along its values in `grid`."""

    model: Model
    grids: several.Grids
    score: Array
    score_se: Array
    fold_scores: Array

    @property
    def grid(self) -> dict[str, Array]:
        return {name: values for name, (_, values) in self.grids.items()}

    @property
    def index(self) -> tuple[int, ...]:
        """Where the score is least."""
        return tuple(map(int, np.unravel_index(np.nanargmin(self.score), self.score.shape)))

    @property
    def best(self) -> dict[str, float]:
        return {name: float(values[i]) for (name, values), i in zip(self.grid.items(), self.index, strict=True)}

    @cached_property
    def fit(self) -> Fit:
        """The fit on all rows at `best`."""
        return self.model.solve(**several.keywords(self.grids, self.best.values()))

    def _parts(self) -> Iterator[str | Table]:
        at = ", ".join(f"{'t' if self.grids[name][0] else 'lam'}[{name!r}] = {v:.8g}" for name, v in self.best.items())
        yield f"The cross-validated loss is least at {at}, where it is {number(float(self.score[self.index]), 8)}."
        yield from self.fit._parts()


def _fold(model: Model, grids: dict[str, Any], split: Split) -> tuple[Array, float]:
    """The mean held-out loss at each point of `model.path(**grids)`, and the weight held out."""
    train, test = split
    weight = float(len(test) if model.weights is None else model.weights[test].sum())
    if not weight:
        raise InputError("A fold holds only rows of zero weight.")
    trained = Model.of(model.problem.on_rows(train))
    share = trained.problem.given.total / model.problem.given.total
    share = share**0.5 if model.loss is losses.square_root else share  # lam shrinks as the loss does with fewer rows
    if (lams := grids.get("lams")) is not None:
        lams = {name: share * lam for name, lam in lams.items()} if isinstance(lams, dict) else share * lams
    return losses_on(model, trained.path(**grids | {"lams": lams}), split) / weight, weight


def _scores(model: Model, grids: dict[str, Any], splits: list[Split], n_jobs: int | None) -> tuple[Array, Array, Array]:
    """The score, its standard error, and each fold's."""
    results = list(spread(partial(_fold, model, grids), splits, n_jobs, "folds"))
    scores, weights = map(np.array, zip(*results, strict=True))
    score = weights @ scores / weights.sum()
    return score, np.sqrt(weights @ (scores - score) ** 2 / weights.sum() / (len(splits) - 1)), scores


def _joint(model: Model, grids: several.Grids, splits: list[Split], n_jobs: int | None) -> JointCrossValidation:
    every = np.meshgrid(*(values for _, values in grids.values()), indexing="ij")
    points: dict[str, Any] = {"lams": {}, "ts": {}}
    for (name, (ball, _)), values in zip(grids.items(), every, strict=True):
        points["ts" if ball else "lams"][name] = values.ravel()
    score, se, scores = (
        found.reshape(found.shape[:-1] + every[0].shape) for found in _scores(model, points, splits, n_jobs)
    )
    return JointCrossValidation(model, grids, score, se, scores)


def cv(
    model: Model,
    *,
    lams: Any = None,
    ts: Any = None,
    s: Any = None,
    folds: Any = 5,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Any:
    """score = sum_k W_k loss_k / W and score_se^2 = sum_k W_k (loss_k - score)^2 / (W (K - 1)).

    loss_k is the mean loss on fold k, of weight W_k. Centring, scaling and s are worked out in each
    training set, and lam is scaled by that set's share of the weight. `folds` is a number, one
    label a row, a scikit-learn splitter, or (train, test) pairs of row numbers.

    With several penalties, `lams` and `ts` are dicts of grids, and every combination is scored on the same folds.
    """
    splits = splits_of(model, folds, seed)
    if len(splits) < 2:
        raise InputError("Cross-validation needs at least two folds.")
    declared = model.problem.stated.loss
    if declared and declared.trees[0].size == 1 and not declared.further and model.loss is not losses.square_root:
        raise InputError("Cross-validation needs a loss with one entry a row.")
    if model.problem.stated.several:
        return _joint(model, model.grids(lams, ts, s), splits, n_jobs)
    parameter, grid = grid_of(model, lams, ts, s)
    scores = _scores(model, {GRID_KEYWORDS[parameter]: grid}, splits, n_jobs)
    return CrossValidation(model, "The cross-validated loss", parameter, grid, *scores)
