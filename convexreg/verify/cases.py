"""Small problems that visit the places where proofs break, and how to make one smaller still."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.model.model import Model

DESIGNS = ("orthonormal", "general", "wide", "degenerate")
FLAVOURS = ("mixed signs", "positive b0", "ties", "zeros in b0", "small y", "large y", "equal column lengths")


class Case(NamedTuple):
    X: Array
    y: Array
    value: float


def draw(design: str, rng: np.random.Generator, p: int, flavour: str) -> tuple[Array, Array]:
    """(X, y) whose least-squares fit b0 has the given flavour."""
    p += design in ("wide", "degenerate")
    n = int(rng.integers(1, p)) if design == "wide" else p + int(rng.integers(0, 4))
    X = rng.normal(size=(n, p)) + rng.choice([0, 1, 3]) * rng.normal(size=(n, 1)) * rng.choice([-1, 1], p)
    b0 = rng.uniform(0.1, 6, p) * rng.choice([-1, 1], p)
    if design == "orthonormal":
        X = np.linalg.qr(X)[0]
    elif flavour == "equal column lengths":
        X /= np.linalg.norm(X, axis=0)
    elif flavour == "ties":
        X = np.round(2 * X) + 7 * np.eye(n, p)
    if design == "degenerate":
        X[:, -1] = (X[:, 0], -X[:, 0], 0, X[:, :2].mean(axis=1) if p > 2 else 2 * X[:, 0])[rng.integers(4)]
        X = X[:, rng.permutation(p)]
    if flavour == "positive b0":
        b0 = np.sort(np.abs(b0)) if rng.random() < 0.5 else np.abs(b0)
    elif flavour == "ties":
        b0 = rng.choice([-2.0, -1, 1, 2], p)
        if design == "general" and is_of(design, X):  # there it is X'y that must tie
            b0 = np.linalg.solve(X.T @ X, 9 * b0)
    elif flavour == "zeros in b0":
        b0[rng.integers(p, size=max(p // 2, 1))] = 0
    noise = rng.normal(size=n)
    noise -= X @ np.linalg.lstsq(X, noise, rcond=None)[0]
    return X, (X @ b0 + noise * (n > p)) * {"small y": 0.01, "large y": 100}.get(flavour, 1)


def draw_round(design: str, rng: np.random.Generator, p: int) -> tuple[Array, Array]:
    """(X, y) in small whole numbers, which may fail `is_of`."""
    n = int(rng.integers(1, max(p, 2))) if design == "wide" else p + int(rng.random() < 0.4)
    X = np.eye(n, p) if design == "orthonormal" else rng.integers(-2, 3, (n, p)).astype(float)
    if design == "degenerate":
        X[:, -1] = X[:, 0] * rng.integers(-1, 2)
    return X, rng.integers(rng.choice([-5, 1]), 6, n).astype(float)


def is_of(design: str, X: Array) -> bool:
    n, p = X.shape
    if design == "orthonormal":
        return bool(np.abs(X.T @ X - np.eye(p)).max() < 1e-14)
    if design == "wide":
        return p > n and np.linalg.matrix_rank(X) == n
    return (np.linalg.matrix_rank(X) == p) == (design == "general") and bool(X.any())


def regimes(model: Model, form: str, rng: np.random.Generator) -> list[tuple[str, float]]:
    """Strengths to try: both ends, beyond them, each knot, and each stretch between knots."""
    if model.penalty is None:
        return [("no penalty", 0.0)]
    P, unique = model.problem.as_ridge, np.linalg.matrix_rank(model.X) == model.X.shape[1]
    if P and P.l1.any() and not P.l2.any():
        path = model.path()
        marks = path.lams[::-1] if form == "lam" else path.ts
        inner = [("a knot", v) for v in marks[1:-1]]
        inner += [("between knots", a + rng.uniform(0.05, 0.95) * (b - a)) for a, b in itertools.pairwise(marks)]
    else:
        low = 0.0 if form == "lam" else model.floor.t
        high = model.lambda_max if form == "lam" else model.full_radius or low
        marks = np.array([low, high if high < math.inf else 20.0])
        inner = [("inside the range", low + k * (marks[1] - low)) for k in (rng.random() ** 4, rng.random())]
    beyond = marks[-1] + abs(marks[-1]) * rng.uniform(0.01, 2) + (marks[-1] == 0)
    if form == "lam":
        ends = [("lam = 0", 0.0)] * bool(unique) + [("lambda_max", marks[-1]), ("past lambda_max", beyond)]
        ends = [(name if model.lambda_max < math.inf or not v else "large lam", v) for name, v in ends if v or unique]
    else:
        ends = [("t = 0" if marks[0] == 0 else "the least t", marks[0]), ("s = 1", marks[-1]), ("a slack ball", beyond)]
    return [(name, float(value)) for name, value in inner + ends]


def _simpler(value: float) -> list[float]:
    """Rounder numbers to try in place of this one, best first."""
    options = [
        0,
        1,
        -1,
        2,
        -2,
        3,
        0.5,
        round(value),
        round(2 * value) / 2,
        *(float(f"{value:.{d}g}") for d in (1, 2, 3)),
    ]
    return sorted({float(v) for v in options if _cost(v) < _cost(value)}, key=lambda v: (_cost(v), v))


def _cost(value: float) -> float:
    return len(f"{abs(value):.15g}") + abs(value) / (1 + abs(value)) + 0.001 * (value < 0)


def _moves(case: Case) -> Iterator[Case]:
    X, y, value = case
    n, p = X.shape
    for j in range(p if p > 1 else 0):
        yield Case(np.delete(X, j, axis=1), y, value)
    for i in range(n if n > 1 else 0):
        yield Case(np.delete(X, i, axis=0), np.delete(y, i), value)
    if n > p or (n == p and (X != np.eye(p)).any()):
        yield Case(np.eye(p), np.linalg.lstsq(X, y, rcond=None)[0], value)
    for digits in (0, 1, 2):
        if (np.round(X, digits) != X).any():
            yield Case(np.round(X, digits) + 0.0, y, value)
    yield from (Case(X, y, v) for v in _simpler(value) if v >= 0)
    for i in range(n):
        yield from (Case(X, np.where(np.arange(n) == i, v, y), value) for v in _simpler(y[i]))
    for at in np.ndindex(n, p):
        for v in _simpler(float(X[at])):
            changed = X.copy()
            changed[at] = v
            yield Case(changed, y, value)


def shrink(case: Case, fails: Callable[[Case], bool], budget: int = 1500) -> Case:
    """Drop columns and rows and round numbers, for as long as the case still fails."""
    while budget > 0:
        for trial in _moves(case):
            budget -= 1
            if fails(trial):
                case = trial
                break
            if budget <= 0:
                break
        else:
            break
    return case


def snippet(case: Case, name: str) -> str:
    def text(values: Array) -> str:
        return repr(values.tolist())

    return f"import numpy as np\nX = np.array({text(case.X)})\ny = np.array({text(case.y)})\n{name} = {case.value!r}"
