"""Scores that need one path only: GCV, Cp, AIC and BIC."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.model.path import Path
from convexreg.problem.problem import Problem
from convexreg.report import Report, Table
from convexreg.rounding import TINY, numerical_rank

GRID_KEYWORDS = {"lam": "lams", "t": "ts", "s": "s"}  # each parameter, and the keyword for a grid of it
TRACE_ROUNDING = 1e-8  # a hat matrix's trace this close to n is n: the fit interpolates
LEAST_RESIDUAL_DF = 0.5  # a lasso's unbiased df is a whole number, so less than this means none
LEAST_SIGMA = 1e-150  # its square is still a double


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Report):
    """A `score` for each value of `grid`, which holds lam, t or s as `parameter` says."""

    model: Model
    criterion: str
    parameter: str
    grid: Array
    score: Array

    @property
    def strongest_first(self) -> Array:
        return np.argsort(-self.grid if self.parameter == "lam" else self.grid, kind="stable")

    @property
    def index(self) -> int:
        """Where the score is least; among equals, at the strongest penalty."""
        return int(self.strongest_first[np.nanargmin(self.score[self.strongest_first])])

    @property
    def best(self) -> float:
        return float(self.grid[self.index])

    @cached_property
    def fit(self) -> Fit:
        """The fit on all rows at `best`."""
        asked: dict[str, Any] = {self.parameter: self.best}
        return self.model.solve(**asked)

    @property
    def summary(self) -> str:
        edge = len(self.grid) > 1 and self.index in self.strongest_first[[0, -1]]
        return (
            f"{self.criterion} is least at {self.parameter} = {self.best:.8g}, where it is "
            f"{self.score[self.index]:.8g}. That is {'an end' if edge else 'one'} of {len(self.grid)} grid values."
        )

    def _parts(self) -> Iterator[str | Table]:
        yield self.summary
        yield from self.fit._parts()


def grid_of(model: Model, lams: Any, ts: Any, s: Any) -> tuple[str, Array]:
    """The grid's parameter and values. By default lam falls geometrically from lambda_max."""
    if model.penalty is None:
        raise InputError("This model has no penalty, so there is no strength to choose.")
    if model.problem.stated.several:
        raise InputError("With several penalties, choose their strengths by select.cv.")
    if lams is ts is s is None:
        return "lam", model.default_lams
    keyword, values = inputs.one_of(lams=lams, ts=ts, s=s)
    parameter = next(name for name in GRID_KEYWORDS if GRID_KEYWORDS[name] == keyword)
    return parameter, np.atleast_1d(inputs.floats(values, keyword))


def path_on(model: Model, parameter: str, grid: Array) -> Path:
    return model.path(**{GRID_KEYWORDS[parameter]: grid})


def as_ridge(problem: Problem, coef: Array, lam: float, frozen: bool = True) -> tuple[Array, Array, float]:
    """(columns, H, trace X H) with coef[columns] = H y: the fit as a ridge fit, (X'X + D)^-1 X'y.

    D = lam (l1 / 2|b| + l2) on the non-zero coefficients. Unless `frozen`, the l1 term is left
    out, which gives the derivative of the fit in y.
    """
    if (P := problem.as_ridge) is None:
        raise InputError(
            "This needs least squares, ridge, the lasso or the elastic net, with squared loss. "
            "Cross-validation and the bootstrap take any model."
        )
    # A zero coefficient still moves with y, unless a kink, a sign constraint or an infinite lam holds it.
    held = (P.l1 != 0) | P.nonneg | (problem.data.norms == 0)
    if lam == math.inf:
        held |= P.l2 != 0
        lam = 0.0  # only unpenalised columns are left
    columns = np.flatnonzero((coef != 0) | ~held)
    curvature = P.l2
    if frozen:
        curvature = P.l2 + P.l1 / np.where(coef != 0, 2 * np.abs(coef), 1)
    D = lam * curvature[columns]
    X = problem.data.compressed[0].take(columns).dense()
    H = _ridge_map(X, D, problem.data.norms[columns])
    return columns, H, float(np.einsum("ij,ji->", H, X))


def _ridge_map(X: Array, D: Array, norms: Array) -> Array:
    """(X'X + diag D)^-1 X', by a pseudo-inverse where that is singular. `norms` are X's column lengths."""
    n, p = X.shape
    if p > n and D.all():  # the same matrix, through the smaller system
        return np.linalg.solve((X / D) @ X.T + np.eye(n), X / D).T
    lengths = np.sqrt(norms**2 + D)
    stacked = np.vstack([X, np.diag(np.sqrt(D))]) / lengths
    U, singular_values, Vt = np.linalg.svd(stacked, full_matrices=False)
    rank = numerical_rank(singular_values)
    return (Vt[:rank].T / singular_values[:rank]) @ U[:n, :rank].T / lengths[:, None]


def _parameters(problem: Problem, coef: Array, lam: float, frozen: bool) -> float:
    _, _, trace = as_ridge(problem, coef, lam, frozen)
    return trace + problem.data.intercept


def degrees_of_freedom(fit: Fit, *, unbiased: bool = False) -> float:
    """p(t) = trace X (X'X + (lam / 2) diag(1 / |b|))^-1 X' over the non-zero b, plus the intercept.

    For ridge the added term is lam I. `unbiased` gives Stein's estimate, which for the lasso is the
    number of non-zero coefficients (Zou, Hastie and Tibshirani, 2007).
    """
    fit = fit.single
    return _parameters(fit.model.problem, fit.coef, fit.lam, not inputs.flag(unbiased, "unbiased"))


def gcv_score(rss: Any, df: Any, n: int) -> Array:
    """RSS / (n (1 - df / n)^2)"""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(df < n - TRACE_ROUNDING, rss / (n * (1 - df / n) ** 2), np.inf)


def _scored(
    model: Model, name: str, grid: tuple[Any, Any, Any], score: Callable[[Array, Array, int], Array]
) -> Selection:
    problem = model.problem
    as_ridge(problem, np.zeros(problem.data.p), math.inf)  # refuses other models before any work
    parameter, values = grid_of(model, *grid)
    path = path_on(model, parameter, values)
    rss = np.array([problem.loss_at(coef, 0.0) for coef in path.coefs])
    frozen = name == "GCV"  # the other criteria take the unbiased df
    df = np.array([_parameters(problem, coef, lam, frozen) for coef, lam in zip(path.coefs, path.lams, strict=True)])
    return Selection(model, name, parameter, values, score(rss, df, problem.data.n))


def gcv(model: Model, *, lams: Any = None, ts: Any = None, s: Any = None) -> Selection:
    """RSS / (n (1 - p(t) / n)^2), with the WPI report's p(t): see `degrees_of_freedom`."""
    return _scored(model, "GCV", (lams, ts, s), gcv_score)


def cp(model: Model, *, lams: Any = None, ts: Any = None, s: Any = None, sigma: float | None = None) -> Selection:
    """RSS / sigma^2 - n + 2 df, with the unbiased df. By default sigma is the unpenalised fit's."""
    if sigma is None:
        full = model.solve(lam=0)
        left = model.problem.data.n - degrees_of_freedom(full, unbiased=True)
        if left < LEAST_RESIDUAL_DF:
            raise InputError("Cp needs sigma=, since the unpenalised fit leaves no residuals.")
        sigma = math.sqrt(full.loss / left)
    variance = inputs.scalar(sigma, "sigma", LEAST_SIGMA) ** 2
    return _scored(model, "Cp", (lams, ts, s), lambda rss, df, n: rss / variance - n + 2 * df)


def _likelihood(rss: Array, df: Array, n: int) -> Array:
    """n log(RSS / n): minus twice the Gaussian log-likelihood, up to a constant."""
    return np.where(df < n - LEAST_RESIDUAL_DF, n * np.log(rss / n + TINY), np.inf)


def aic(model: Model, *, lams: Any = None, ts: Any = None, s: Any = None) -> Selection:
    """n log(RSS / n) + 2 df, with the unbiased df."""
    return _scored(model, "AIC", (lams, ts, s), lambda rss, df, n: _likelihood(rss, df, n) + 2 * df)


def bic(model: Model, *, lams: Any = None, ts: Any = None, s: Any = None) -> Selection:
    """n log(RSS / n) + log(n) df, with the unbiased df."""
    return _scored(model, "BIC", (lams, ts, s), lambda rss, df, n: _likelihood(rss, df, n) + math.log(n) * df)


def model_error(coef: Any, truth: Any, covariance: Any) -> float:
    """ME = (coef - truth)' V (coef - truth), where V is the covariance of a new, centred row."""
    V, names = inputs.matrix(covariance, "covariance"), inputs.column_names(covariance)
    if isinstance(coef, Fit):
        labels = coef.model.problem.given.labels
        coef = dict(zip(labels, coef.coef, strict=True)) if labels else coef.coef
    coef = getattr(coef, "coef", coef)
    if not names and inputs.is_labelled(coef):
        names = inputs.labels_of(coef)
    coef, truth = inputs.by_name(coef, names, "coef"), inputs.by_name(truth, names, "truth")
    error = inputs.vector(coef, "coef", V.shape[1]) - inputs.vector(truth, "truth", V.shape[0])
    return float(error @ V @ error)


def prediction_error(coef: Any, truth: Any, covariance: Any, sigma: float) -> float:
    """PE = ME + sigma^2"""
    return model_error(coef, truth, covariance) + inputs.scalar(sigma, "sigma") ** 2
