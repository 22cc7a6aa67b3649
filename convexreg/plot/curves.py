"""Paths, multipliers, correlations and scores."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.model.path import Path
from convexreg.plot.style import (
    BLUE,
    GREEN,
    GREY,
    RED,
    SYMBOLS,
    axes,
    coefficient_label,
    legend_below,
    names_of,
    require_one_penalty,
)
from convexreg.select.criteria import Selection
from convexreg.select.cross_validation import CrossValidation

# Beyond these numbers, a picture is too crowded to read.
MAX_COLOURED_PATHS = 10
MAX_MARKED_KNOTS = 40
MAX_HORIZONTAL_NAMES = 10
MAX_NAMES = 30
MAX_STEMS = 60


def path(subject: Model | Path, against: str | None = None, *, ax: Any = None) -> Any:
    """Each coefficient against "s" (the default, where it exists), "t" or "lam", with the knots (Figure 4)."""
    found = subject.path() if isinstance(subject, Model) else subject
    model = found.model
    require_one_penalty(model)
    against = against or ("s" if model.full_radius else "t")
    order = np.argsort(-found.lams, kind="stable")
    x = _strengths(found, against)[order]
    coefs = (found.points * model.problem.scale)[order, model.problem.layout.coefs]
    ax = axes(ax, "Coefficient paths", SYMBOLS[against], coefficient_label(model))
    marks_knots = found.complete and len(found) <= MAX_MARKED_KNOTS
    if marks_knots:
        for knot in x[found.lams[order] > 0]:
            ax.axvline(knot, color=GREY, lw=0.7, ls=":")
    ax.axhline(0, color="black", lw=0.6)
    _draw_paths(ax, x, coefs, names_of(model)[: coefs.shape[1]], marker="o" if marks_knots else "")
    if against == "lam":
        ax.set_xscale("linear" if found.complete or not x.all() else "log")
        ax.invert_xaxis()
    return ax


def _strengths(found: Path, against: str) -> Array:
    if against == "lam":
        return found.lams
    if against == "t":
        return found.ts
    if against == "s" and found.model.full_radius:
        return found.ts / found.model.full_radius
    raise InputError('against must be "t", "lam" or, where the unpenalised fit has a positive P, "s".')


def _draw_paths(ax: Any, x: Array, coefs: Array, names: list[str], marker: str) -> None:
    """The largest coefficients in colour, listed in the order in which they end, and the rest in grey."""
    peaks = np.abs(coefs).max(axis=0)
    largest_first = [j for j in np.argsort(-peaks, kind="stable") if peaks[j] > 0]
    coloured, grey = largest_first[:MAX_COLOURED_PATHS], largest_first[MAX_COLOURED_PATHS:]
    if grey:
        ax.plot(x, coefs[:, grey], color="lightgrey", lw=0.8)
    coloured.sort(key=lambda j: -coefs[-1, j])
    lines = [ax.plot(x, coefs[:, j], lw=2.2, marker=marker, ms=4)[0] for j in coloured]
    labels = [names[j] for j in coloured]
    ax.legend(lines, labels, fontsize=12, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def t_to_lambda(subject: Model | Path, *, ax: Any = None) -> Any:
    """The ball's multiplier against its radius."""
    require_one_penalty(subject if isinstance(subject, Model) else subject.model)
    found = subject.path() if isinstance(subject, Model) else subject
    order = np.argsort(found.ts, kind="stable")
    ax = axes(ax, r"The ball's multiplier is the penalty's $\lambda$", "radius $t$", r"multiplier $\lambda$")
    ax.plot(found.ts[order], found.lams[order], color=BLUE, lw=2.2)
    if found.complete:
        ax.plot(found.ts[:-1], found.lams[:-1], "o", color=RED, label="knots")
        ax.legend(fontsize=12, frameon=False)
    elif found.lams.all():
        ax.set_yscale("log")
    ax.grid(alpha=0.25)
    return ax


def kkt(fit: Fit, *, ax: Any = None) -> Any:
    """Each correlation, minus the loss's gradient, against what the penalty can balance."""
    require_one_penalty(fit.model)
    problem, p = fit.model.problem, len(fit.point)
    correlations = -fit.certificate.balance.gradient / problem.scale
    label = r"$2\,x_j^\top W r$" if problem.squared else "minus the gradient of the loss"
    ax = axes(ax, rf"Stationarity at $\lambda$ = {fit.lam:.5g}", "" if p <= MAX_NAMES else "column", label)
    _draw_balance(ax, fit, correlations)
    _draw_correlations(ax, correlations, active=fit.point != 0)
    ax.axhline(0, color="black", lw=0.6)
    ax.use_sticky_edges = False
    ax.margins(y=0.1)
    if p <= MAX_NAMES:
        ax.set_xticks(np.arange(p), names_of(fit.model), rotation=0 if p <= MAX_HORIZONTAL_NAMES else 90)
    legend_below(ax)
    return ax


def _draw_balance(ax: Any, fit: Fit, correlations: Array) -> None:
    """For a lasso, the band |correlation| <= lam; otherwise lam times the subgradient, plus the constraints' share."""
    problem, p = fit.model.problem, len(fit.point)
    P, balance = problem.as_ridge, fit.certificate.balance
    if P is None or not problem.has_knots or fit.lam == math.inf:
        balanced = (balance.penalty + balance.constraints) / problem.scale
        ax.plot(np.arange(p), balanced, "_", color=GREEN, ms=22, mew=2, label=r"$\lambda\,\times$ subgradient")
        return
    edges = np.arange(p + 1) - 0.5
    bound = fit.lam * P.l1 / problem.scale
    # Under beta >= 0 there is no lower bound, so the band runs past the lowest point.
    lower = 1.1 * np.minimum(correlations, -bound).min() if P.nonneg else -bound
    ax.stairs(bound, edges, baseline=lower, fill=True, color=GREEN, alpha=0.15, label=r"within the bound $\lambda$")
    ax.stairs(bound, edges, baseline=None, color=GREEN, lw=1.5)
    if not P.nonneg:
        ax.stairs(-bound, edges, baseline=None, color=GREEN, lw=1.5)


def _draw_correlations(ax: Any, correlations: Array, active: Array) -> None:
    at = np.arange(len(correlations))
    stem_width, active_size, zero_size = (1, 9, 9) if len(at) <= MAX_STEMS else (0, 5, 3)
    ax.vlines(at, 0, correlations, color=GREY, lw=stem_width)
    ax.plot(at[active], correlations[active], "o", color=BLUE, ms=active_size, label="non-zero coefficient")
    ax.plot(at[~active], correlations[~active], "o", color=RED, mfc="white", ms=zero_size, label="zero coefficient")


def selection(result: Selection, *, ax: Any = None) -> Any:
    """A CV, GCV, Cp, AIC or BIC curve, with its choice."""
    require_one_penalty(result.model)
    symbol, order = SYMBOLS[result.parameter], np.argsort(result.grid)
    grid, score = result.grid[order], result.score[order]
    if isinstance(result, CrossValidation):
        name, label = "Cross-validation", "mean held-out loss"
    else:
        name = label = result.criterion
    ax = axes(ax, f"{name} chooses {symbol} = {result.best:.4g}", symbol, label)
    ax.plot(grid, score, color=BLUE, lw=2.2)
    ax.axvline(result.best, color=RED, lw=1.5, label="least score")
    if isinstance(result, CrossValidation):
        se = result.score_se[order]
        ax.fill_between(grid, score - se, score + se, color=BLUE, alpha=0.15, lw=0, label="one standard error")
        ax.axvline(result.best_1se, color=RED, lw=1.5, ls="--", label="one-standard-error choice")
    if result.parameter == "lam" and grid[0] > 0:
        ax.set_xscale("log")
    if 0 < 10 * score.min() < score[np.isfinite(score)].max():
        ax.set_yscale("log")
    legend_below(ax)
    return ax
