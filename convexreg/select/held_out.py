"""The loss of one fold's fits on the rows that it held out."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import xlogy

from convexreg import losses
from convexreg.inputs import Array
from convexreg.model.candidate import candidate
from convexreg.model.model import Model
from convexreg.model.path import Path
from convexreg.problem.loss import total
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED
from convexreg.select.folds import Split
from convexreg.trees.expressions import evaluate


def losses_on(model: Model, path: Any, split: Split) -> Array:
    """The total for each fit of a path on the training rows."""
    train, test = split
    bare = model.problem.changed(penalty=None, constraints=None)
    if model.loss is losses.cox:
        return _over_saturated(bare.on_rows(np.append(train, test)), path) - _over_saturated(bare.on_rows(train), path)
    held = bare.on_rows(test)
    if isinstance(path, Path) and not held.layout.is_stacked:
        totals = _of_vectors(held, path.coefs, _levels_on(held, path))
    else:
        totals = np.array([_of_any(held, *fit) for fit in zip(path.coefs, path.intercepts, strict=True)])
    return totals**2 if model.loss is losses.square_root else totals


def _over_saturated(cox: Problem, path: Any) -> Array:
    """Half the deviance. A fold's is that with its rows less that without them (Verweij and van Houwelingen, 1993)."""
    y, w = cox.given.observed
    events = np.bincount(np.unique(y[:, 0], return_inverse=True)[1], w * y[:, 1])
    return np.array([cox.loss_at(coef, 0.0) for coef in path.coefs]) - xlogy(events, events).sum()


def _of_any(held: Problem, coef: Array, intercept: Any) -> float:
    """The loss's own variables take their best values on these rows."""
    if held.total and held.total.further:
        return held.loss_at(*candidate(Model.of(held), UNPENALISED, coef, intercept)[:2])
    eta = held.given.of_weighted_rows(held.given.rows.X) @ coef + intercept
    return float(evaluate((held.total or total(None, held.given)).trees[0], eta))


def _levels_on(held: Problem, path: Path) -> Array:
    """Each fit's centred intercept, measured from the held-out rows' own means."""
    trained, columns = path.model.problem, held.layout.coefs
    ours, theirs = trained.data.x_mean, held.data.x_mean
    mean_shift = (theirs.anchor - ours.anchor[columns]) + (theirs.offset - ours.offset[columns])
    origin_shift = (trained.origin.anchor - held.origin.anchor) + (trained.origin.offset - held.origin.offset)
    return path.levels + path.coefs @ mean_shift + origin_shift


def _of_vectors(problem: Problem, coefs: Array, levels: Array) -> Array:
    """The loss at each row of `coefs`; for squared loss, in one product."""
    if not problem.squared:
        return np.array([problem.loss_at(coef, level) for coef, level in zip(coefs, levels, strict=True)])
    data, used = problem.data, np.flatnonzero(coefs.any(axis=0))
    residuals = data.target - data.design.take(used).predict(coefs[:, used])
    return np.einsum("ij,ij->i", residuals, residuals) + data.total * levels**2
