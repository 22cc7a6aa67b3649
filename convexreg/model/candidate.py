"""Somebody's coefficients, as a point that the checker can judge."""

from __future__ import annotations

from typing import Any

import numpy as np

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import ROUNDING
from convexreg.routes.complete import completed
from convexreg.routes.intercept import best_level

LEVEL_ROUNDING = 1e-14  # of the level: the checker excuses this much by itself
LARGEST_INTERCEPT = 1e300  # leaves room to add to it
INTERCEPT = "(Intercept)"  # R's label


def require_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise InputError(f"The first argument must be a Model, not {type(model).__name__}.")
    return model


def aligned(model: Model, coef: Any, intercept: Any) -> tuple[Any, Any]:
    """(coef, intercept), with labelled coefficients put in the order of the model's columns."""
    if len(shape := model.problem.layout.shape) > 1:
        return _matrix(model, coef, shape), intercept
    p = len(model.names)
    if hasattr(coef, "iloc") and coef.ndim == 2 and len(coef) == 1:  # one row of a frame
        coef = coef.iloc[0]
    if hasattr(coef, "keys") and INTERCEPT in list(coef.keys()) and INTERCEPT not in model.names:
        if intercept is not None and intercept != coef[INTERCEPT]:
            raise InputError(f'coef holds an "{INTERCEPT}" that differs from intercept=. Give one of them.')
        intercept = coef[INTERCEPT]
        coef = {name: value for name, value in coef.items() if name != INTERCEPT}
    if np.shape(coef) == (1, p):  # as scikit-learn's classifiers hold it
        coef = coef[0]
    coef = inputs.by_name(coef, model.problem.given.labels, "coef")
    if np.size(coef) == p + 1:
        raise InputError("coef has one entry more than X has columns. Pass the intercept as intercept=.")
    return coef, intercept


def _matrix(model: Model, coef: Any, shape: tuple[int, ...]) -> Array:
    """A frame's rows are matched to X's columns by name, and its columns to y's or to the classes."""
    if np.shape(coef) != shape:
        advice = " Transpose it." if np.shape(coef) == shape[::-1] else ""
        raise InputError(
            f"coef must have a row for each column of X, in the shape {shape}, not {np.shape(coef)}.{advice}"
        )
    values, given = inputs.floats(coef, "coef"), model.problem.given
    if hasattr(coef, "iloc"):
        values = np.array(inputs.by_name(dict(zip(coef.index, values, strict=True)), given.labels, "coef"))
        tasks = None if given.classes is None else tuple(given.task_names(shape[1]))
        values = np.array(inputs.by_name(dict(zip(coef.columns, values.T, strict=True)), tasks, "coef", "those of y")).T
    return values


def checked(model: Model, coef: Any, intercept: Any) -> tuple[Array, Any]:
    """The coefficients as a vector, and the intercept as None, a number, or one for each of y's columns."""
    coef, intercept = aligned(model, coef, intercept)
    layout = model.problem.layout
    coef = inputs.vector(coef.ravel() if layout.tasks > 1 else coef, "coef", layout.coefs.stop)
    if intercept is None:
        return coef, None
    if layout.tasks == 1:
        number = np.asarray(intercept).item() if np.size(intercept) == 1 else intercept
        return coef, inputs.scalar(number, "intercept", -LARGEST_INTERCEPT, LARGEST_INTERCEPT)
    if np.shape(intercept) not in ((), (layout.tasks,)):
        raise InputError(f"intercept must have {layout.tasks} entries, one for each column of coef.")
    return coef, inputs.vector(np.broadcast_to(intercept, layout.tasks), "intercept")


def candidate(model: Model, strength: Strength, coef: Any, intercept: Any) -> Solution:
    """With the best further variables for `coef`, and the best intercept unless one is given."""
    coef, intercept = checked(model, coef, intercept)
    if intercept is not None and not model.intercept and np.any(intercept):
        raise InputError(f"The model has no intercept, but intercept={intercept} was given.")
    return with_intercept(model.problem, strength, coef, intercept if model.intercept else None)


def as_point(model: Model, strength: Strength, coef: Array) -> Array:
    """The coefficients that `coef` begins with, and then the best of whatever else the model's points hold."""
    layout = model.problem.layout
    return coef[layout.coefs] if layout.is_plain else completed(model.problem, strength, coef[layout.coefs]).coef


def with_intercept(problem: Problem, strength: Strength, coef: Array, intercept: Any) -> Solution:
    layout = problem.layout
    if intercept is None:
        return completed(problem, strength, coef)
    if not layout.is_stacked:
        point = coef if layout.is_plain else completed(problem, strength, coef).coef
        return Solution(point, _level_of(problem, point, intercept))
    levels = np.ravel(intercept - problem.intercept_of(np.pad(coef, (0, problem.data.p - len(coef))), 0.0))
    if not problem.squared:
        levels = (levels - layout.ignores_shifts * levels[-1])[: layout.levels]
        return completed(problem, strength, np.append(coef, levels))
    # Centring leaves squared loss no levels, so any that rounding does not explain is a fault.
    terms = np.abs(intercept) + np.abs(problem.given.x_mean.value) @ np.abs(coef.reshape(layout.shape)) + problem.spread
    miss = np.abs(levels) * (np.abs(levels) > LEVEL_ROUNDING * terms)
    return completed(problem, strength, coef)._replace(level=float(miss.max()))


def _level_of(problem: Problem, coef: Array, intercept: float) -> float:
    """The centred intercept. Beside large means the caller's cannot hold its last digits, so the best are taken."""
    level = intercept - problem.intercept_of(coef, 0.0)
    rounding = ROUNDING * (abs(intercept) + np.abs(coef) @ np.abs(problem.data.x_mean.value))
    if rounding <= LEVEL_ROUNDING * abs(level):
        return level
    best = best_level(problem, coef)
    return best if abs(level - best) <= rounding else level
