"""Small problems that visit the places where proofs break."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.rounding import has_independent_columns

DESIGNS = ("orthonormal", "general", "wide", "degenerate")
FLAVOURS = ("mixed signs", "positive b0", "ties", "zeros in b0", "small y", "large y", "equal column lengths")
SCALES_OF_Y = {"small y": 0.01, "large y": 100}
ORTHONORMAL = 1e-14  # what a QR factorisation of a small matrix leaves in X'X - I
LARGE_STRENGTH = 20.0  # stands in for the end of a range that has none


class Case(NamedTuple):
    X: Array
    y: Array
    value: float


def snippet(case: Case, name: str) -> str:
    """Code that sets X, y, and `name` to the strength."""
    lines = [
        "import numpy as np",
        f"X = np.array({case.X.tolist()!r})",
        f"y = np.array({case.y.tolist()!r})",
        f"{name} = {case.value!r}",
    ]
    return "\n".join(lines)


def require_form(form: str) -> None:
    if form not in ("t", "lam"):
        raise InputError(f'form must be "t" or "lam"; it is {form!r}.')


def is_of(design: str, X: Array) -> bool:
    n, p = X.shape
    if design == "orthonormal":
        return bool(np.abs(X.T @ X - np.eye(p)).max() < ORTHONORMAL)
    if design == "wide":
        return p > n and has_independent_columns(X.T)
    if design == "general":
        return has_independent_columns(X)
    return bool(X.any()) and not has_independent_columns(X)


def draw(design: str, rng: Generator, p: int, flavour: str) -> tuple[Array, Array]:
    """(X, y) whose least-squares fit b0 has the given flavour."""
    if design in ("wide", "degenerate"):  # these need two columns at least
        p += 1
    n = int(rng.integers(1, p)) if design == "wide" else p + int(rng.integers(0, 4))
    X = rng.normal(size=(n, p))
    X += rng.choice([0, 1, 3]) * rng.normal(size=(n, 1)) * rng.choice([-1, 1], p)  # a common factor
    b0 = rng.uniform(0.1, 6, p) * rng.choice([-1, 1], p)

    X = _shaped_design(X, design, flavour, rng)
    b0 = _flavoured_fit(b0, X, design, flavour, rng)
    y = X @ b0
    noise = rng.normal(size=n)
    if n > p:  # only its part that is orthogonal to X leaves b0 as it is
        y += noise - X @ np.linalg.lstsq(X, noise, rcond=None)[0]
    return X, y * SCALES_OF_Y.get(flavour, 1)


def _shaped_design(X: Array, design: str, flavour: str, rng: Generator) -> Array:
    n, p = X.shape
    if design == "orthonormal":
        return np.linalg.qr(X)[0]
    if flavour == "equal column lengths":
        X = X / np.linalg.norm(X, axis=0)
    elif flavour == "ties":  # whole numbers tie exactly, and the diagonal keeps the rank full
        X = np.round(2 * X) + 7 * np.eye(n, p)
    if design == "degenerate":
        combination = X[:, :2].mean(axis=1) if p > 2 else 2 * X[:, 0]
        dependent_columns = (X[:, 0], -X[:, 0], 0, combination)
        X[:, -1] = dependent_columns[rng.integers(4)]
        X = X[:, rng.permutation(p)]
    return X


def _flavoured_fit(b0: Array, X: Array, design: str, flavour: str, rng: Generator) -> Array:
    p = len(b0)
    if flavour == "positive b0":
        return np.sort(np.abs(b0)) if rng.random() < 0.5 else np.abs(b0)
    if flavour == "ties":
        tied = rng.choice([-2.0, -1, 1, 2], p)
        if design == "general" and is_of(design, X):  # there it is X'y that must tie
            return np.linalg.solve(X.T @ X, 9 * tied)
        return tied
    if flavour == "zeros in b0":
        b0[rng.integers(p, size=max(p // 2, 1))] = 0
    return b0


def draw_round(design: str, rng: Generator, p: int) -> tuple[Array, Array]:
    """(X, y) in small whole numbers, which may fail `is_of`."""
    n = int(rng.integers(1, max(p, 2))) if design == "wide" else p + int(rng.random() < 0.4)
    X = np.eye(n, p) if design == "orthonormal" else rng.integers(-2, 3, (n, p)).astype(float)
    if design == "degenerate":
        X[:, -1] = X[:, 0] * rng.integers(-1, 2)
    least_y = rng.choice([-5, 1])
    return X, rng.integers(least_y, 6, n).astype(float)


class Regime(NamedTuple):
    """A strength to try. `multiplier` is the ball's, where the path has already shown it."""

    name: str
    value: float
    multiplier: float | None = None


def regimes(model: Model, form: str, rng: Generator) -> list[Regime]:
    """Strengths to try: each knot, each stretch between knots, both ends, and beyond them."""
    if model.penalty is None:
        return [Regime("no penalty", 0.0)]
    if model.problem.has_knots:
        return _regimes_on_path(model, form, rng)

    low, high = _range(model, form)
    shares = (rng.random() ** 4, rng.random())  # the first lies near the low end
    inside = [Regime("inside the range", float(low + share * (high - low))) for share in shares]
    return inside + _ends(model, form, low, high, rng)


def _regimes_on_path(model: Model, form: str, rng: Generator) -> list[Regime]:
    path = model.path()
    knots = (path.lams[::-1] if form == "lam" else path.ts).tolist()
    found = [Regime("a knot", knot) for knot in knots[1:-1]]
    for low, high in itertools.pairwise(knots):
        found.append(Regime("between knots", low + rng.uniform(0.05, 0.95) * (high - low)))
    found += _ends(model, form, knots[0], knots[-1], rng)
    if form == "lam":
        return found
    # lam is linear in t between knots.
    multipliers = np.interp([regime.value for regime in found], path.ts, path.lams).tolist()
    return [Regime(regime.name, regime.value, lam) for regime, lam in zip(found, multipliers, strict=True)]


def _range(model: Model, form: str) -> tuple[float, float]:
    """The strengths between which the fit changes."""
    if form == "lam":
        low, high = 0.0, model.lambda_max
    else:
        low = model.most_penalised.t
        high = model.full_radius or low
    return float(low), float(high) if high < math.inf else LARGE_STRENGTH


def _ends(model: Model, form: str, low: float, high: float, rng: Generator) -> list[Regime]:
    step = rng.uniform(0.01, 2)
    beyond = high + abs(high) * step if high else 1.0
    if form == "t":
        least = "t = 0" if low == 0 else "the least t"
        return [Regime(least, low), Regime("s = 1", high), Regime("a slack ball", beyond)]

    ends = [Regime("lam = 0", 0.0)]
    if model.lambda_max < math.inf:
        ends += [Regime("lambda_max", high), Regime("past lambda_max", beyond)]
    else:
        ends += [Regime("large lam", high), Regime("large lam", beyond)]
    if has_independent_columns(model.X):
        return ends
    return [regime for regime in ends if regime.value]  # at lam = 0, formulas may assume a unique fit
