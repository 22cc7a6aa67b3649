"""Paths, multipliers, correlations and scores."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg.errors import InputError
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.model.path import Path
from convexreg.plot.style import BLUE, GREEN, GREY, RED, SYMBOLS, axes, names_of
from convexreg.select.criteria import Selection
from convexreg.select.cross_validation import CrossValidation


def path(subject: Model | Path, against: str | None = None, *, ax: Any = None) -> Any:
    """Each coefficient against "s" (the default, where it exists), "t" or "lam", with the knots (Figure 4)."""
    found = subject.path() if isinstance(subject, Model) else subject
    model = found.model
    against = against or ("s" if model.full_radius else "t")
    if against not in SYMBOLS or (against == "s" and not model.full_radius):
        raise InputError('against must be "t", "lam" or, where the unpenalised fit has a positive P, "s".')
    order = np.argsort(-found.lams, kind="stable")
    x = (found.lams if against == "lam" else found.ts / (model.full_radius if against == "s" else 1))[order]
    coefs = (found.coefs * model.problem.scale)[order]
    ax = axes(ax, "Coefficient paths", SYMBOLS[against], "standardised " * model.standardize + "coefficient")
    for knot in x[found.lams[order] > 0] if found.complete and len(found) <= 40 else []:
        ax.axvline(knot, color=GREY, lw=0.7, ls=":")
    ax.axhline(0, color="black", lw=0.6)
    used = [j for j in np.argsort(-np.abs(coefs).max(axis=0), kind="stable") if coefs[:, j].any()]
    ax.plot(x, coefs[:, used[10:]], color="lightgrey", lw=0.8) if used[10:] else None
    shown = sorted(used[:10], key=lambda j: -coefs[-1, j])
    lines = [
        ax.plot(x, coefs[:, j], lw=2.2, marker="o" * (found.complete and len(found) <= 40), ms=4)[0] for j in shown
    ]
    if against == "lam":
        ax.set_xscale("linear" if found.complete or not x.all() else "log")
        ax.invert_xaxis()
    ax.legend(
        lines,
        [names_of(model)[j] for j in shown],
        fontsize=12,
        frameon=False,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
    )
    return ax


def t_to_lambda(subject: Model | Path, *, ax: Any = None) -> Any:
    """The ball's multiplier against its radius."""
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
    problem, balance, P = fit.model.problem, fit.certificate.balance, fit.model.problem.as_ridge
    pull, at, active = -balance.gradient / problem.scale, np.arange(len(fit.coef)), fit.coef != 0
    label = r"$2\,x_j^\top W r$" if problem.squared else "minus the gradient of the loss"
    ax = axes(ax, rf"Stationarity at $\lambda$ = {fit.lam:.5g}", "" if len(at) <= 30 else "column", label)
    if P and P.l1.any() and not P.l2.any() and fit.lam < math.inf:
        edges, bound = np.arange(len(at) + 1) - 0.5, fit.lam * P.l1 / problem.scale
        lower = np.minimum(pull, -bound).min() * 1.1 if P.nonneg else -bound
        ax.stairs(bound, edges, baseline=lower, fill=True, color=GREEN, alpha=0.15, label=r"within the bound $\lambda$")
        for side in (1, -1)[: 2 - P.nonneg]:
            ax.stairs(side * bound, edges, baseline=None, color=GREEN, lw=1.5)
    else:
        held = (balance.penalty + balance.constraints) / problem.scale
        ax.plot(at, held, "_", color=GREEN, ms=22, mew=2, label=r"$\lambda\,\times$ subgradient")
    ax.vlines(at, 0, pull, color=GREY, lw=1 if len(at) <= 60 else 0)
    ax.plot(at[active], pull[active], "o", color=BLUE, ms=9 if len(at) <= 60 else 5, label="non-zero coefficient")
    ax.plot(
        at[~active], pull[~active], "o", color=RED, mfc="white", ms=9 if len(at) <= 60 else 3, label="zero coefficient"
    )
    ax.axhline(0, color="black", lw=0.6)
    ax.use_sticky_edges = False
    ax.margins(y=0.1)
    if len(at) <= 30:
        ax.set_xticks(at, names_of(fit.model), rotation=0 if len(at) <= 10 else 90)
    ax.legend(fontsize=12, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3)
    return ax


def selection(result: Selection, *, ax: Any = None) -> Any:
    """A CV, GCV, Cp, AIC or BIC curve, with its choice."""
    symbol, order = SYMBOLS[result.parameter], np.argsort(result.grid)
    grid, score, crossed = (result.grid[order], result.score[order], isinstance(result, CrossValidation))
    name = "Cross-validation" if crossed else result.criterion
    ax = axes(ax, f"{name} chooses {symbol} = {result.best:.4g}", symbol, "mean held-out loss" if crossed else name)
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
    ax.legend(fontsize=12, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3)
    return ax
