"""Standard errors. Row weights count as inverse variances, as in R's lm."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.memory import require_memory
from convexreg.model.fit import Fit
from convexreg.model.joint import JointFit
from convexreg.model.model import Model
from convexreg.parallel import spread
from convexreg.penalties import ZeroAt
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Strength
from convexreg.report import DIGITS, Report, Table
from convexreg.select.criteria import as_ridge

__all__ = ["bootstrap", "covariance", "standard_errors", "summary"]
FORMULAS = {
    "ols": "sigma^2 (X'X)^-1",
    "sandwich": "the sandwich sigma^2 (X'X + lam I)^-1 X'X (X'X + lam I)^-1",
    "ridge": "the ridge approximation, which says nothing about a zero coefficient",
}
LEAST_DF = 1e-6  # residual degrees of freedom below this are rounding in the hat matrix's trace
DRAWS_PER_TASK = 25  # enough to outweigh the cost of sending the fit to a worker
MAX_DRAWS = 1e9


class Formula(NamedTuple):
    """Cov(intercept, coef) = sigma^2 `unscaled`, by the formula FORMULAS[name]."""

    name: str
    unscaled: Array
    sigma: float
    residual_df: float


def _without_excluded_columns(fit: Fit) -> tuple[Problem, Array]:
    """The problem and its columns. A subset's fit is least squares on the columns that it may use."""
    problem, columns = fit.model.problem, np.arange(len(fit.coef))
    if isinstance(fit.model.constraints, ZeroAt) and problem.penalty is None:
        columns = np.setdiff1d(columns, fit.model.constraints.columns)
        problem = problem.changed(data=problem.given.narrowed(columns), constraints=None)
    return problem, columns


def _formula(fit: Fit, method: str = "auto") -> Formula:
    """The formula that belongs to the fit. If `method` names another, that is an error."""
    problem, columns = _without_excluded_columns(fit := fit.single)
    data, P = problem.data, problem.as_ridge
    used, H, parameters = as_ridge(problem, fit.coef[columns], fit.lam)
    assert P is not None
    if method == "ols" and fit.lam == 0 and not P.nonneg:  # the penalty plays no part
        name = "ols"
    elif P.l1.any() or P.nonneg:
        name = "ridge"
    elif P.l2.any():
        name = "sandwich"
    else:
        name = "ols"
    if method not in ("auto", name):
        raise InputError(f'method="{method}" is not the formula for this fit. Use "{name}", "auto" or "bootstrap".')

    # Without a penalty the trace is the rank, a whole number.
    is_penalised = fit.lam > 0 and P.penalised.any()
    full_rank = len(used) if P.nonneg else data.p
    if not is_penalised and round(parameters) < full_rank:
        raise InputError("The columns are dependent, so their coefficients have no standard errors.")
    residual_df = data.n - data.intercept - parameters
    if residual_df < LEAST_DF:
        raise InputError("The fit leaves no degrees of freedom to estimate sigma from.")

    # intercept = mean y - (mean x)' coef, and mean y is uncorrelated with coef.
    H = np.vstack([-data.x_mean.value[used] @ H, H])
    size = len(fit.coef) + 1
    require_memory(8 * size**2, "The covariance matrix")
    unscaled = np.full((size, size), np.nan)
    places = np.append(0, columns[used] + 1)
    unscaled[np.ix_(places, places)] = H @ H.T
    unscaled[0, 0] += data.intercept / data.total
    return Formula(name, unscaled, math.sqrt(fit.loss / residual_df), residual_df)


def covariance(fit: Fit, sigma: float | None = None) -> Array:
    """sigma^2 H H' for (intercept, coef), where coef = H y is the fit written as a ridge fit.

    For the lasso H = (X'X + (lam / 2) diag(1 / |b|))^-1 X', and a zero coefficient has NaN.
    By default sigma^2 = RSS / (n - p(t)).
    """
    formula = _formula(fit)
    sigma = formula.sigma if sigma is None else inputs.scalar(sigma, "sigma")
    return sigma**2 * formula.unscaled


def _with_intercept(fit: Fit) -> Array:
    return np.concatenate([[fit.intercept], fit.coef])


def _resampled(fit: Fit, choose: Callable[[Model], Any] | None, seed: Any, draws: range) -> list[Array]:
    model, estimates = fit.model, []
    used = np.arange(len(model.y)) if model.weights is None else np.flatnonzero(model.weights)
    for draw in draws:
        rows = used[np.random.default_rng([seed, draw]).integers(len(used), size=len(used))]
        sample = Model.of(model.problem.on_rows(rows))
        if choose:
            chosen = choose(sample)
            again = getattr(chosen, "fit", chosen)
        elif isinstance(fit, JointFit):
            binding = {name: t for name, t in fit.t.items() if fit.lam[name] > 0}
            again = sample.solve(t=binding, lam=dict.fromkeys(fit.t.keys() - binding, 0))
        elif fit.lam > 0:
            again = sample.near(fit, Strength(True, fit.t))
        else:
            again = sample.solve(lam=0)
        estimates.append(_with_intercept(again))
    return estimates


def bootstrap(
    fit: Fit,
    *,
    draws: int = 1000,
    seed: int | None = 0,
    choose: Callable[[Model], Any] | None = None,
    n_jobs: int | None = None,
) -> Array:
    """(intercept, coef) refitted on `draws` resamples of the rows, one to a row; for a matrix, draws x (1 + p) x q.

    t stays fixed, unless `choose(model)` picks the fit anew each time, as `select.gcv` would.
    With `seed=None`, each call draws other resamples.
    """
    if inputs.scalar(draws, "draws", 2, MAX_DRAWS) % 1:
        raise InputError(f"draws must be a whole number; it is {draws}.")
    try:
        entropy = np.random.SeedSequence(seed).entropy  # the seed itself, unless that is None
    except (TypeError, ValueError):
        raise InputError(f"seed must be None or a whole number that is not negative; it is {seed!r}.") from None
    every = range(int(draws))
    batches = [every[first : first + DRAWS_PER_TASK] for first in every[::DRAWS_PER_TASK]]
    return np.concatenate(list(spread(partial(_resampled, fit, choose, entropy), batches, n_jobs, "bootstrap")))


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Report):
    """Estimates with their standard errors, the intercept first. `t` and `p` are for least squares only."""

    names: tuple[str, ...]
    estimate: Array
    se: Array
    t: Array | None
    p: Array | None
    sigma: float | None
    note: str

    def _parts(self) -> Iterator[str | Table]:
        columns: dict[str, Any] = {"column": self.names, "estimate": self.estimate, "std. error": self.se}
        if self.estimate.ndim > 1:
            names = [f"{name}[{task}]" for name in self.names for task in range(self.estimate.shape[1])]
            columns = {"column": names, "estimate": self.estimate.ravel(), "std. error": self.se.ravel()}
        digits = [DIGITS] * len(columns)
        if self.t is not None:
            columns |= {"t": self.t, "p": self.p}
            digits += [5, 4]
        yield Table(list(columns), list(zip(*columns.values(), strict=True)), digits=digits)
        yield self.note


def summary(fit: Fit, method: str = "auto", *, sigma: float | None = None, **resampling: Any) -> Summary:
    """se = sqrt(diag Cov(intercept, coef)), as a table; for least squares, with t = estimate / se and p.

    `method` is "bootstrap", which takes the options of `bootstrap`, or the formula that belongs to
    the model: "ols", "sandwich" for ridge, or "ridge", the WPI report's approximation for the lasso.
    """
    shown = slice(0 if fit.model.intercept else 1, None)
    names = ("(intercept)", *fit.model.names)[shown]
    estimate = _with_intercept(fit)[shown]
    if method == "bootstrap":
        if sigma is not None:
            raise InputError("The bootstrap makes no use of sigma.")
        estimates = bootstrap(fit, **resampling)
        note = f"Standard errors by {len(estimates)} bootstrap resamples of the rows."
        return Summary(names, estimate, estimates.std(axis=0, ddof=1)[shown], None, None, None, note)

    if method not in ("auto", *FORMULAS) or resampling:
        raise InputError(
            f'method must be auto, bootstrap, {", ".join(FORMULAS)}; only "bootstrap" takes further options.'
        )
    formula = _formula(fit, method)
    if sigma is None:
        sigma, df = formula.sigma, formula.residual_df
    else:
        sigma, df = inputs.scalar(sigma, "sigma"), math.inf
    se = sigma * np.sqrt(formula.unscaled.diagonal())[shown]
    note = f"Standard errors by {FORMULAS[formula.name]}. sigma = {sigma:.7g} on {df:.4g} degrees of freedom."
    if formula.name != "ols" or fit.single.model.problem.constraints:  # after a search, p-values would flatter
        return Summary(names, estimate, se, None, None, sigma, note)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = estimate / se
    p = 2 * stdtr(np.round(df), -np.abs(t))
    return Summary(names, estimate, se, t, p, sigma, note)


def standard_errors(fit: Fit, method: str = "auto", **options: Any) -> Array:
    """sqrt(diag Cov(coef)), in the order of `coef`; NaN where not available. See `summary`."""
    return summary(fit, method, **options).se[-len(fit.coef) :]
