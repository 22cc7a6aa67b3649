"""The geometry of a fit: a projection, and contours that touch a ball."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from cvxpy.constraints import Equality
from matplotlib.patches import Polygon, Wedge

from convexreg.errors import InputError, UnboundedError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.plot.style import BLUE, GREY, ORANGE, RED, axes, names_of
from convexreg.routes.intercept import best_level
from convexreg.trees.expressions import evaluate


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
    data, names = model.problem.data, names_of(model)
    fitted = data.design.predict(model.replace(penalty=None, constraints=None).solve().coef)
    columns = data.design.take(np.arange(min(data.p, 2))).dense()
    along, up = np.linalg.norm(fitted), np.linalg.norm(data.target - fitted)
    reach = math.hypot(along, up) or 1.0
    view = np.array([[1, 0.5, 0], [0, 0.24, 1]]) / reach  # an oblique drawing of (fit, across, residual)
    ax = axes(ax, "Least squares projects $y$ on the span of $X$", "", "")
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
    across, up = (f"{unit}coefficient of {name}" for name in names_of(model))
    ax = axes(ax, f"The contours touch the ball at $t$ = {t:.4g}", across, up, (7.5, 7))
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
