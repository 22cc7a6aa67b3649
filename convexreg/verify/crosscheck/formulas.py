"""The closed forms whose hypotheses a problem meets."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from convexreg import closed_form
from convexreg.duals import orthogonal_scale
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import has_independent_columns
from convexreg.routes import given

EQUAL_LENGTHS = 1e-13  # columns that were scaled to one length differ by less

Formulas = dict[str, Callable[[], Array]]


def closed_forms(model: Model, strength: Strength) -> Formulas:
    """Each gives the coefficients of the columns that the penalty sees."""
    problem, P = model.problem, model.problem.as_ridge
    if P is None or P.nonneg or problem.data.design.sparse or strength.value == math.inf:
        return {}
    X, y = problem.data.design.dense() / problem.scale, problem.data.target
    if not P.penalised.any():
        return {"closed form, least squares": lambda: closed_form.ols(X, y)}
    if not P.l1.any() and (P.l2 == problem.scale**2).all():
        return _for_ridge(X, y, strength, orthogonal_scale(model))
    if not P.l2.any() and (P.l1 == problem.scale).all():
        return _for_lasso(X, y, strength, orthogonal_scale(model))
    return {}


def _for_ridge(X: Array, y: Array, strength: Strength, c: float | None) -> Formulas:
    """X'X = cI, unless c is None."""
    if not strength.ball:
        return {"closed form, ridge": lambda: closed_form.ridge(X, y, strength.value)}
    if c is None:
        return {}
    return {"closed form, orthonormal": lambda: closed_form.orthonormal_ridge(closed_form.ols(X, y), strength.value)}


def _for_lasso(X: Array, y: Array, strength: Strength, c: float | None) -> Formulas:
    """X'X = cI, unless c is None."""
    ball, value = strength
    formulas: Formulas = {}
    if c and ball:
        formulas["closed form, orthonormal"] = lambda: closed_form.orthonormal_lasso(closed_form.ols(X, y), value)
    elif c:
        threshold = value / (2 * c)
        formulas["closed form, orthonormal"] = lambda: closed_form.soft_threshold(closed_form.ols(X, y), threshold)
    if ball and _is_a_balanced_pair(X):
        formulas["closed form, two variables"] = lambda: closed_form.two_variable_lasso(closed_form.ols(X, y), value)
    return formulas


def _is_a_balanced_pair(X: Array) -> bool:
    """Whether X is two independent columns of one length."""
    if X.shape[1] != 2:
        return False
    return math.isclose(*np.linalg.norm(X, axis=0), rel_tol=EQUAL_LENGTHS) and has_independent_columns(X)


def solve_by(formula: Callable[[], Array], name: str, model: Model, strength: Strength) -> Fit:
    """The formula's answer in the caller's units, with the checker's verdict on it."""
    point = Solution(formula() / model.problem.scale, route=name)
    return model.accept(given.judged(model.problem, strength, point), strength, strict=False)
