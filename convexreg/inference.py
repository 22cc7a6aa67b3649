"""Standard errors. Row weights count as inverse variances, as in R's lm."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtr

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.parallel import spread
from convexreg.penalties import ZeroAt
from convexreg.report import Report, Table, number
from convexreg.select.criteria import as_ridge

__all__ = ["bootstrap", "covariance", "standard_errors", "summary"]
FORMULAS = {
    "ols": "sigma^2 (X'X)^-1",
    "sandwich": "the sandwich sigma^2 (X'X + lam I)^-1 X'X (X'X + lam I)^-1",
    "ridge": "the ridge approximation, which says nothing about a zero coefficient",
}


def _formula(fit: Fit) -> tuple[Array, float, float, str]:
    """Cov(intercept, coef) / sigma^2, sigma, the residual degrees of freedom, and the formula's name."""
    problem, columns = fit.model.problem, np.arange(len(fit.coef))
    if isinstance(fit.model.constraints, ZeroAt):  # a subset's fit
        columns = np.setdiff1d(columns, fit.model.constraints.columns)
        if problem.penalty is None:
            problem = problem.changed(data=problem.given.narrowed(columns), constraints=None)
    data, P = problem.data, problem.as_ridge
    used, H, parameters = as_ridge(problem, fit.coef[columns], fit.lam)
    assert P is not None
    if not (fit.lam and P.penalised.any()) and parameters < (len(used) if P.nonneg else data.p) - 0.5:
        raise InputError("The columns are dependent, so their coefficients have no standard errors.")
    if (left := data.n - data.intercept - parameters) < 1e-6:
        raise InputError("The fit leaves no degrees of freedom to estimate sigma from.")
    H = np.vstack([-data.x_mean.value[used] @ H, H])
    inputs.require_memory(8 * len(fit.coef) ** 2, "The covariance matrix")
    unscaled, places = np.full((len(fit.coef) + 1,) * 2, np.nan), np.append(0, columns[used] + 1)
    unscaled[np.ix_(places, places)] = H @ H.T
    unscaled[0, 0] += data.intercept / data.total
    name = "ridge" if P.l1.any() or P.nonneg else "sandwich" if P.l2.any() else "ols"
    return unscaled, math.sqrt(fit.loss / left), left, name


def covariance(fit: Fit, sigma: float | None = None) -> Array:
    """sigma^2 H H' for (intercept, coef), where coef = H y is the fit written as a ridge fit.

    For the lasso H = (X'X + (lam / 2) diag(1 / |b|))^-1 X', and a zero coefficient has NaN.
    By default sigma^2 = RSS / (n - p(t)).
    """
    unscaled, estimate, *_ = _formula(fit)
    return (estimate if sigma is None else inputs.scalar(sigma, "sigma")) ** 2 * unscaled


def _resampled(fit: Fit, choose: Callable[[Model], Any] | None, seed: int, draws: range) -> list[Array]:
    model, estimates = fit.model, []
    used = np.arange(len(model.y)) if model.weights is None else np.flatnonzero(model.weights)
    for draw in draws:
        rows = used[np.random.default_rng([seed, draw]).integers(len(used), size=len(used))]
        sample = Model.of(model.problem.on_rows(rows))
        if choose:
            again = getattr(chosen := choose(sample), "fit", chosen)
        else:
            again = sample.solve(t=fit.t) if fit.lam > 0 else sample.solve(lam=0)
        estimates.append(np.append(again.intercept, again.coef))
    return estimates


def bootstrap(
    fit: Fit,
    *,
    draws: int = 1000,
    seed: int = 0,
    choose: Callable[[Model], Any] | None = None,
    n_jobs: int | None = None,
) -> Array:
    """(intercept, coef) refitted on `draws` resamples of the rows, one to a row.

    t stays fixed, unless `choose(model)` picks the fit anew each time, as `select.gcv` would.
    """
    every = range(int(inputs.scalar(draws, "draws", 2, 1e9)))
    batches = [every[first : first + 25] for first in every[::25]]
    return np.vstack(list(spread(partial(_resampled, fit, choose, seed), batches, n_jobs, "bootstrap")))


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
        columns = [self.names, *([number(v) for v in column] for column in (self.estimate, self.se))]
        if self.t is not None and self.p is not None:
            columns += [[number(v, digits) for v in column] for column, digits in ((self.t, 5), (self.p, 4))]
        rows = [
            (name, *(math.nan if v == "n/a" else float(v) for v in values))
            for name, *values in zip(*columns, strict=True)
        ]
        yield Table(("column", "estimate", "std. error", "t", "p")[: len(columns)], rows)
        yield self.note


def summary(fit: Fit, method: str = "auto", *, sigma: float | None = None, **resampling: Any) -> Summary:
    """A table of estimates and standard errors; for least squares, with t and p.

    `method` is "bootstrap", which takes the options of `bootstrap`, or the formula that belongs to
    the model: "ols", "sandwich" for ridge, or "ridge", the WPI report's approximation for the lasso.
    """
    names, estimate = ("(intercept)", *fit.model.names), np.append(fit.intercept, fit.coef)
    shown, t, p = slice(not fit.model.intercept, None), None, None
    if method == "bootstrap":
        if sigma is not None:
            raise InputError("The bootstrap makes no use of sigma.")
        estimates = bootstrap(fit, **resampling)
        se, note = (
            estimates.std(axis=0, ddof=1),
            f"Standard errors by {len(estimates)} bootstrap resamples of the rows.",
        )
    else:
        if method not in ("auto", *FORMULAS) or resampling:
            raise InputError(
                f'method must be auto, bootstrap, {", ".join(FORMULAS)}; only "bootstrap" takes further options.'
            )
        unscaled, estimated, left, name = _formula(fit)
        if method == "ols" != name and fit.lam > 0:
            raise InputError('method="ols" is wrong for a penalised fit. Use "auto" or "bootstrap".')
        sigma, left = (estimated, left) if sigma is None else (inputs.scalar(sigma, "sigma"), math.inf)
        se = sigma * np.sqrt(unscaled.diagonal())
        note = f"Standard errors by {FORMULAS[name]}. sigma = {sigma:.7g} on {left:.4g} degrees of freedom."
        if name == "ols" and fit.model.constraints is None:  # after a search, p-values would flatter
            with np.errstate(divide="ignore", invalid="ignore"):
                t = (estimate / se)[shown]
            p = 2 * stdtr(left if left == math.inf else round(left), -np.abs(t))
    return Summary(names[shown], estimate[shown], se[shown], t, p, sigma, note)


def standard_errors(fit: Fit, method: str = "auto", **options: Any) -> Array:
    """sqrt(diag Cov(coef)), in the order of `coef`; NaN where not available. See `summary`."""
    return summary(fit, method, **options).se[-len(fit.coef) :]
