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
from convexreg.plot.style import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    axes,
    coefficient_label,
    legend_below,
    names_of,
    require_one_penalty,
)
from convexreg.routes.intercept import best_level
from convexreg.trees.expressions import evaluate

OUTLINE_POINTS = 541  # one every two thirds of a degree
OUTLINE_BISECTIONS = 13  # places the outline to about a pixel
TANGENT_ANGLE = 1e-4  # in radians: chords this short pass for the ball's tangents
TANGENT_BISECTIONS = 36  # places the ends of those chords well enough to give their directions


def _arrow(ax: Any, start: Any, end: Any, colour: str, label: str = "") -> None:
    style = {"arrowstyle": "-|>", "color": colour, "lw": 2.2, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 18}
    ax.annotate("", end, start, arrowprops=style)
    ax.plot(*np.transpose([start, end]), color=colour, lw=2, label=label or None)


def projection(model: Model, *, ax: Any = None) -> Any:
    """y, its projection on the span of X, and the residual at right angles (Figure 1 of the WPI report).

    Lengths and angles are those of the data, in the space that the residual, the fit and the
    first column span. With an intercept, all are centred.
    """
    model = model.replace(penalty=None, constraints=None)
    if not model.problem.squared or not model.problem.layout.is_plain:
        raise InputError("The projection is a picture of squared loss with one response.")
    data, names = model.problem.data, names_of(model)
    fitted = data.design.predict(model.solve().coef)
    columns = data.design.take(np.arange(min(data.p, 2))).dense()
    along, up = np.linalg.norm(fitted), np.linalg.norm(data.target - fitted)
    length = math.hypot(along, up) or 1.0  # of y
    view = np.array([[1, 0.5, 0], [0, 0.24, 1]]) / length  # an oblique drawing of (fit, across, residual)
    ax = axes(ax, "Least squares projects $y$ on the span of $X$", "", "")
    corners = length * np.array([[-0.12, -0.55, 0], [1.25, -0.55, 0], [1.25, 0.6, 0], [-0.12, 0.6, 0]])
    ax.add_patch(Polygon(corners @ view.T, facecolor=BLUE, alpha=0.1))
    for way, column, name in zip((-1, 1), columns.T, names, strict=False):
        cosine = column @ fitted / (np.linalg.norm(column) * along or 1)
        sine = math.sqrt(max(1 - cosine**2, 0))
        tip = view @ np.array([abs(cosine), way * sine, 0]) * 0.6 * length
        _arrow(ax, (0, 0), tip, GREY)
        label = f"-{name}" if cosine < 0 else name
        ax.annotate(label, tip, (7, -4), textcoords="offset points", fontsize=13, color=GREY)
    foot, top = view @ [along, 0, 0], view @ [along, 0, up]
    _arrow(ax, (0, 0), top, "black", "$y$")
    _arrow(ax, (0, 0), foot, BLUE, r"$\hat y = X\hat\beta$")
    _arrow(ax, foot, top, RED, r"$y - \hat y$")
    side = min(0.04, up / length / 3)
    ax.plot(foot[0] - [side, side, 0], [0, side, side], color=RED, lw=1)
    ax.set_aspect("equal")
    ax.set_axis_off()
    legend_below(ax, fontsize=13, y=0.02)
    return ax


def geometry(subject: Model | Fit, *, ax: Any = None, **strength: Any) -> Any:
    """The loss's contours touching {P(beta) <= t}, with the gradient inside the normal cone.

    Takes a fit with two coefficients, or a model and one of lam=, t= and s=.
    """
    model = subject.model if isinstance(subject, Fit) else subject
    require_one_penalty(model)
    if not model.problem.layout.is_plain:
        raise InputError("This picture needs a vector of coefficients, with no further variables.")
    if len(model.names) != 2 or model.penalty is None:
        raise InputError(f"This picture needs a penalty and two columns; X has {len(model.names)}.")
    fit = subject if isinstance(subject, Fit) else model.solve(**strength)
    t = fit.strength.value if fit.strength.ball else fit.t
    solution = fit.coef * model.problem.scale
    unpenalised = _unpenalised(model)
    far = 2 * solution if unpenalised is None else unpenalised
    extent = max(np.abs(far).max(), np.abs(solution).max()) or 1.0
    ball = Ball(model, t, solution, extent)
    outline = np.array([ball.boundary(angle) for angle in np.linspace(0, 2 * math.pi, OUTLINE_POINTS)])

    # A square window on the two fits and on the nearby part of the ball, which may be unbounded.
    seen = np.vstack([outline[np.abs(outline).max(axis=1) < 2 * extent], far, solution])
    middle = (seen.max(axis=0) + seen.min(axis=0)) / 2
    half_width = 0.72 * np.ptp(seen, axis=0).max() or 1.0

    across, up = (f"{coefficient_label(model)} of {name}" for name in names_of(model))
    ax = axes(ax, f"The contours touch the ball at $t$ = {t:.4g}", across, up, (7.5, 7))
    ax.add_patch(Polygon(outline, facecolor=BLUE + "33", edgecolor=BLUE, lw=2, label=r"$P(\beta) \leq t$"))
    _draw_contours(ax, fit, middle, half_width)
    downhill = -fit.certificate.balance.gradient / model.problem.scale
    if fit.lam > 0 and downhill.any():
        _draw_normal_cone(ax, ball, solution, 0.6 * half_width)
        tip = solution + 0.42 * half_width * downhill / np.linalg.norm(downhill)
        _arrow(ax, solution, tip, RED, "minus the gradient")
    if unpenalised is not None:
        ax.plot(*unpenalised, "P", color="black", ms=10, label="unpenalised fit")
    ax.plot(*solution, "o", color=BLUE, ms=10, zorder=5, label=rf"solution, $\lambda$ = {fit.lam:.4g}")
    ax.axhline(0, color="black", lw=0.6)
    ax.axvline(0, color="black", lw=0.6)
    xlim, ylim = ((centre - half_width, centre + half_width) for centre in middle)
    ax.set(xlim=xlim, ylim=ylim, aspect="equal")
    legend_below(ax, fontsize=11, y=-0.11)
    return ax


def _unpenalised(model: Model) -> Array | None:
    """The minimiser of the loss alone, in the picture's units; None if there is none."""
    try:
        return model.replace(penalty=None, constraints=None).solve().coef * model.problem.scale
    except UnboundedError:
        return None


class Ball:
    """{P <= t} within the inequality constraints, in the picture's units. It is convex, so each ray
    from an inner point leaves it once, and bisection finds where."""

    def __init__(self, model: Model, t: float, solution: Array, extent: float) -> None:
        self.problem, self.t, self.extent = model.problem, t, extent
        self.inequalities = [rule.expr for rule in self.problem.trees.constraints if not isinstance(rule, Equality)]
        # The mean of several points of a convex set lies well inside it.
        offsets = 0.01 * extent * np.array([(0, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)])
        candidates = [share * solution + offset for share in (0.5, 0.9) for offset in offsets]
        candidates.append(model.most_penalised.coef * self.problem.scale)
        inner = [point for point in candidates if self.contains(point)]
        self.centre = np.mean(inner, axis=0) if inner else solution
        self.towards_solution = _angle(solution - self.centre)

    def contains(self, point: Array) -> bool:
        coef = point / self.problem.scale
        if not self.problem.penalty_at(coef) <= self.t:
            return False
        return all((evaluate(rule, coef) <= 0).all() for rule in self.inequalities)

    def boundary(self, turn: float) -> Array:
        """Where the ray that is `turn` radians anticlockwise of the solution leaves the ball."""
        angle = self.towards_solution + turn
        direction = np.array([math.cos(angle), math.sin(angle)])
        inside, outside = 0.0, 6 * self.extent  # beyond any window
        for _ in range(TANGENT_BISECTIONS if abs(turn) <= TANGENT_ANGLE else OUTLINE_BISECTIONS):
            middle = (inside + outside) / 2
            if self.contains(self.centre + middle * direction):
                inside = middle
            else:
                outside = middle
        return self.centre + inside * direction


def _angle(vector: Array) -> float:
    return math.atan2(vector[1], vector[0])


def _draw_contours(ax: Any, fit: Fit, middle: Array, half_width: float) -> None:
    """Four contours of the loss. Where the ball binds, the thick one passes through the solution."""
    problem = fit.model.problem
    points = 90 if problem.squared else 25  # any other loss costs a search for the intercept at each point
    grid = np.meshgrid(*(np.linspace(centre - half_width, centre + half_width, points) for centre in middle))
    coefs = np.stack(grid, axis=-1).reshape(-1, 2) / problem.scale
    levels = [best_level(problem, coef) if problem.smooth else fit.level for coef in coefs]
    loss = np.reshape(list(map(problem.loss_at, coefs, levels)), (points, points))
    least = min(loss.min(), fit.loss)
    rise = fit.loss - least if fit.lam > 0 else (np.median(loss) - least) / 4
    heights = least + rise * np.array([0.1, 0.45, 1, 1.8])
    ax.contour(*grid, loss, heights, colors=GREY, linewidths=[1, 1, 2, 1], linestyles="solid")


def _draw_normal_cone(ax: Any, ball: Ball, solution: Array, radius: float) -> None:
    """The wedge between the outward normals of the ball's two tangents at the solution."""
    start = math.degrees(_angle(ball.boundary(-TANGENT_ANGLE) - solution)) + 90
    end = math.degrees(_angle(ball.boundary(TANGENT_ANGLE) - solution)) - 90
    # On a smooth boundary the two normals agree, and rounding must not turn 0 degrees into 360.
    width = max((end - start + 1) % 360 - 1, 0)
    margin = 0.4  # degrees, so that a single ray shows
    angles = (start - margin, start + width + margin)
    ax.add_patch(Wedge(tuple(solution), radius, *angles, color=ORANGE, alpha=0.35, label="normal cone"))
