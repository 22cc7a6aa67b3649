"""Pictures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cvxpy.constraints import Equality
from matplotlib.patches import Polygon, Wedge

from convexreg.checks.general import best_level
from convexreg.declarations.expressions import evaluate
from convexreg.declarations.inputs import Array
from convexreg.errors import InputError, UnboundedError
from convexreg.fit import Fit
from convexreg.model import Model
from convexreg.path import Path
from convexreg.statistics.criteria import Selection
from convexreg.statistics.cross_validation import CrossValidation

__all__ = ["geometry", "kkt", "path", "projection", "selection", "t_to_lambda"]
BLUE, RED, GREEN, ORANGE, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#777777"
SYMBOLS = {"lam": r"$\lambda$", "t": "$t$", "s": "$s$"}


def _axes(ax: Any, title: str, x: str, y: str, size: tuple[float, float] = (8, 5)) -> Any:
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    ax.set_title(title, fontsize=15)
    ax.set_xlabel(x, fontsize=13)
    ax.set_ylabel(y, fontsize=13)
    ax.tick_params(labelsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _names(model: Model) -> list[str]:
    return [name.replace("$", r"\$") for name in model.names]  # a name is text, never mathematics


def _arrow(ax: Any, start: Any, end: Any, colour: str, label: str = "") -> None:
    style = {"arrowstyle": "-|>", "color": colour, "lw": 2.2, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 18}
    ax.annotate("", end, start, arrowprops=style)
    ax.plot(*np.transpose([start, end]), color=colour, lw=2, label=label or None)


def projection(model: Model, *, ax: Any = None) -> Any:
    """y, its projection on the span of X, and the residual at right angles (Figure 1 of the WPI report).

    Lengths and angles are those of the data, in the space that the residual, the fit and the
    first column span. With an intercept, all are centred.
    """
    if not model.problem.squared:
        raise InputError("The projection is a picture of squared loss.")
    data, names = model.problem.data, _names(model)
    fitted = data.design.predict(model.replace(penalty=None, constraints=None).solve().coef)
    columns = data.design.take(np.arange(min(data.p, 2))).dense()
    along, up = np.linalg.norm(fitted), np.linalg.norm(data.target - fitted)
    reach = math.hypot(along, up) or 1.0
    view = np.array([[1, 0.5, 0], [0, 0.24, 1]]) / reach  # an oblique drawing of (fit, across, residual)
    ax = _axes(ax, "Least squares projects $y$ on the span of $X$", "", "")
    corners = reach * np.array([[-0.12, -0.55, 0], [1.25, -0.55, 0], [1.25, 0.6, 0], [-0.12, 0.6, 0]])
    ax.add_patch(Polygon(corners @ view.T, facecolor=BLUE, alpha=0.1))
    for way, column, name in zip((-1, 1), columns.T, names, strict=False):
        cosine = column @ fitted / (np.linalg.norm(column) * along or 1)
        tip = view @ np.array([abs(cosine), way * math.sqrt(max(1 - cosine**2, 0)), 0]) * 0.6 * reach
        _arrow(ax, (0, 0), tip, GREY)
        ax.annotate(
            ("-" if cosine < 0 else "") + name, tip, (7, -4), textcoords="offset points", fontsize=13, color=GREY
        )
    foot, top = view @ [along, 0, 0], view @ [along, 0, up]
    _arrow(ax, (0, 0), top, "black", "$y$")
    _arrow(ax, (0, 0), foot, BLUE, r"$\hat y = X\hat\beta$")
    _arrow(ax, foot, top, RED, r"$y - \hat y$")
    side = min(0.04, up / reach / 3)
    ax.plot(foot[0] - [side, side, 0], [0, side, side], color=RED, lw=1)
    ax.set_aspect("equal")
    ax.set_axis_off()
    ax.legend(fontsize=13, frameon=False, loc="upper center", bbox_to_anchor=(0.5, 0.02), ncols=3)
    return ax


def geometry(subject: Model | Fit, *, ax: Any = None, **strength: Any) -> Any:
    """The loss's contours touching {P(beta) <= t}, with the gradient inside the normal cone.

    Takes a fit with two coefficients, or a model and one of lam=, t= and s=.
    """
    model = subject.model if isinstance(subject, Fit) else subject
    if len(model.names) != 2 or model.penalty is None:
        raise InputError(f"This picture needs a penalty and two columns; X has {len(model.names)}.")
    fit = subject if isinstance(subject, Fit) else model.solve(**strength)
    problem, scale = model.problem, model.problem.scale
    t, point = fit.strength.value if fit.strength.ball else fit.t, fit.coef * scale
    try:
        free = model.replace(penalty=None, constraints=None).solve().coef * scale
    except UnboundedError:
        free = None
    far = 2 * point if free is None else free
    reach = max(np.abs(far).max(), np.abs(point).max()) or 1.0
    rules = [c.expr for c in problem.trees.constraints if not isinstance(c, Equality)]

    def inside(b: Array) -> bool:
        return problem.penalty_at(b / scale) <= t and all((evaluate(rule, b / scale) <= 0).all() for rule in rules)

    near = [
        point * k + 0.01 * reach * np.array(d) for k in (0.5, 0.9) for d in ((0, 0), (1, 1), (1, -1), (-1, 1), (-1, -1))
    ]
    inner = [b for b in [*near, model.floor.coef * scale] if inside(b)]
    centre = np.mean(inner, axis=0) if inner else point

    def edge(angle: float) -> Array:
        low, high, way = 0.0, 6 * reach, np.array([math.cos(angle), math.sin(angle)])
        for _ in range(36 if abs(angle - towards) < 1e-3 else 13):
            low, high = ((low + high) / 2, high) if inside(centre + (low + high) / 2 * way) else (low, (low + high) / 2)
        return centre + low * way

    towards = math.atan2(*(point - centre)[::-1])
    outline = np.array([edge(towards + a) for a in np.linspace(0, 2 * math.pi, 541)])
    unit = "standardised " * model.standardize
    across, up = (f"{unit}coefficient of {name}" for name in _names(model))
    ax = _axes(ax, f"The contours touch the ball at $t$ = {t:.4g}", across, up, (7.5, 7))
    ax.add_patch(Polygon(outline, facecolor=BLUE + "33", edgecolor=BLUE, lw=2, label=r"$P(\beta) \leq t$"))
    seen = np.vstack([outline[np.abs(outline).max(axis=1) < 2 * reach], far, point])
    middle, half = ((seen.max(axis=0) + seen.min(axis=0)) / 2, 0.72 * np.ptp(seen, axis=0).max() or 1.0)
    grid = np.meshgrid(*(np.linspace(m - half, m + half, 90 if problem.squared else 25) for m in middle))
    coefs = np.stack(grid, axis=-1).reshape(-1, 2) / scale
    height = np.array([problem.loss_at(b, best_level(problem, b) if problem.smooth else fit.level) for b in coefs])
    least = min(height.min(), fit.loss)
    rise = fit.loss - least if fit.lam > 0 else (np.median(height) - least) / 4
    ax.contour(
        *grid,
        height.reshape(grid[0].shape),
        least + rise * np.array([0.1, 0.45, 1, 1.8]),
        colors=GREY,
        linewidths=[1, 1, 2, 1],
        linestyles="solid",
    )
    if (downhill := -fit.certificate.balance.gradient / scale).any() and fit.lam > 0:
        before, after = (edge(towards + a) - point for a in (-1e-4, 1e-4))
        start, end = (math.degrees(math.atan2(*before[::-1])) + 90, math.degrees(math.atan2(*after[::-1])) - 90)
        width = (end - start + 1) % 360 - 1
        ax.add_patch(
            Wedge(
                tuple(point),
                0.6 * half,
                start - 0.4,
                start + max(width, 0) + 0.4,
                color=ORANGE,
                alpha=0.35,
                label="normal cone",
            )
        )
        _arrow(ax, point, point + 0.42 * half * downhill / np.linalg.norm(downhill), RED, "minus the gradient")
    if free is not None:
        ax.plot(*free, "P", color="black", ms=10, label="unpenalised fit")
    ax.plot(*point, "o", color=BLUE, ms=10, zorder=5, label=rf"solution, $\lambda$ = {fit.lam:.4g}")
    ax.axhline(0, color="black", lw=0.6)
    ax.axvline(0, color="black", lw=0.6)
    ax.set(xlim=middle[0] + [-half, half], ylim=middle[1] + [-half, half], aspect="equal")
    ax.legend(fontsize=11, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.11), ncols=3)
    return ax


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
    ax = _axes(ax, "Coefficient paths", SYMBOLS[against], "standardised " * model.standardize + "coefficient")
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
        lines, [_names(model)[j] for j in shown], fontsize=12, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)
    )
    return ax


def t_to_lambda(subject: Model | Path, *, ax: Any = None) -> Any:
    """The ball's multiplier against its radius."""
    found = subject.path() if isinstance(subject, Model) else subject
    order = np.argsort(found.ts, kind="stable")
    ax = _axes(ax, r"The ball's multiplier is the penalty's $\lambda$", "radius $t$", r"multiplier $\lambda$")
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
    problem, balance, P = fit.model.problem, fit.certificate.balance, fit.model.problem.elastic
    pull, at, active = -balance.gradient / problem.scale, np.arange(len(fit.coef)), fit.coef != 0
    label = r"$2\,x_j^\top W r$" if problem.squared else "minus the gradient of the loss"
    ax = _axes(ax, rf"Stationarity at $\lambda$ = {fit.lam:.5g}", "" if len(at) <= 30 else "column", label)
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
        ax.set_xticks(at, _names(fit.model), rotation=0 if len(at) <= 10 else 90)
    ax.legend(fontsize=12, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3)
    return ax


def selection(result: Selection, *, ax: Any = None) -> Any:
    """A CV, GCV, Cp, AIC or BIC curve, with its choice."""
    symbol, order = SYMBOLS[result.parameter], np.argsort(result.grid)
    grid, score, crossed = (result.grid[order], result.score[order], isinstance(result, CrossValidation))
    name = "Cross-validation" if crossed else result.criterion
    ax = _axes(ax, f"{name} chooses {symbol} = {result.best:.4g}", symbol, "mean held-out loss" if crossed else name)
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
