"""The kinds of problem in the conformance suite: ordinary ones, and those that break solvers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from convexreg.inputs import Array
from convexreg.model import catalogue
from convexreg.problem.data import Rows

NEAR_COPY = 1e-5  # the noise between two columns: cond(X'X) is then near 1e10
COLUMN_SCALES = (1e-8, 1e8)  # their ratio uses up all the digits of a double
TINY_Y = 1e-9  # under the absolute tolerances that solvers use


def _response(X: Array, rng: Generator) -> Array:
    return X @ _true_coef(X.shape[1], rng) + rng.normal(size=len(X))


def _true_coef(p: int, rng: Generator) -> Array:
    """Three effects of mixed sign, and then zeros."""
    return rng.uniform(1, 4, p) * rng.choice([-1, 1], p) * (np.arange(p) < 3)


def _plain(X: Array, rng: Generator) -> Rows:
    return Rows(X, _response(X, rng), None)


def _correlated(X: Array, rng: Generator) -> Rows:
    return _plain(X + 2 * rng.normal(size=(len(X), 1)), rng)


def _column_scales(X: Array, rng: Generator) -> Rows:
    return Rows(X * np.geomspace(*COLUMN_SCALES, X.shape[1]), _response(X, rng), None)


def _constant_column(X: Array, rng: Generator) -> Rows:
    y = _response(X, rng)
    X[:, -1] = 1e6 + 0.1  # not a double, so its mean is rounded
    return Rows(X, y, None)


def _duplicate_and_negated(X: Array, rng: Generator) -> Rows:
    X[:, -2] = X[:, 0]
    X[:, -1] = -X[:, 0]
    return _plain(X, rng)


def _huge_column_means(X: Array, rng: Generator) -> Rows:
    y = _response(X, rng)
    return Rows(X + 1e8 * rng.uniform(-2, 2, X.shape[1]), y, None)


def _strongest_correlation_negative(X: Array, rng: Generator) -> Rows:
    coef = np.abs(_true_coef(X.shape[1], rng))
    coef[0] = -9
    return Rows(X, X @ coef + rng.normal(size=len(X)), None)


def _near_collinear(X: Array, rng: Generator) -> Rows:
    X[:, -1] = X[:, 0] + NEAR_COPY * rng.normal(size=len(X))
    return _plain(X, rng)


def _three_way_tie(X: Array, rng: Generator) -> Rows:
    """y is a contrast of two rows, on which three columns differ alike."""
    n, p = X.shape
    _response(X, rng)  # unused, but a seed must keep giving the same problems
    X = rng.integers(-2, 3, (n, p)).astype(float)
    X[1] = X[0] + np.append(2 * rng.choice([-1, 1], 3), rng.integers(-1, 2, p - 3))
    return Rows(X, np.append([4.0, -4.0], np.zeros(n - 2)), None)


def _tiny_y(X: Array, rng: Generator) -> Rows:
    return Rows(X, _response(X, rng) * TINY_Y, None)


def _zero_weights(X: Array, rng: Generator) -> Rows:
    """Two wild rows that must not count."""
    y = _response(X, rng)
    y[:2] = 1e9, -1e8
    return Rows(X, y, np.append([0, 0], rng.choice([0.5, 1, 2, 4], len(y) - 2)))


def _changes_sign(rows: Rows, intercept: bool) -> bool:
    """Whether some coefficient takes both signs along the lasso's path."""
    signs = np.sign(catalogue.lasso(rows.X, rows.y, intercept=intercept).path().coefs)
    return bool((np.ptp(signs, axis=0) == 2).any())


class Kind(NamedTuple):
    """`build` turns a Gaussian X of this `shape` into the data, which is drawn anew until it `qualifies`."""

    build: Callable[[Array, Generator], Rows] = _plain
    shape: tuple[int, int] = (9, 5)
    lam_share: float | None = None  # of lambda_max; None for a random one
    qualifies: Callable[[Rows, bool], bool] | None = None

    def draw(self, rng: Generator, intercept: bool) -> Rows:
        while True:
            rows = self.build(rng.normal(size=self.shape), rng)
            if self.qualifies is None or self.qualifies(rows, intercept):
                return rows


# A kind's place in this table is part of its seed.
KINDS = {
    "tall": Kind(shape=(60, 8)),
    "wide": Kind(shape=(15, 40)),
    "correlated": Kind(_correlated, shape=(40, 10)),
    "column_scales": Kind(_column_scales, lam_share=1e-9),
    "constant_column": Kind(_constant_column, lam_share=1e-4),
    "duplicate_and_negated": Kind(_duplicate_and_negated),
    "huge_column_means": Kind(_huge_column_means),
    "lam_at_lambda_max": Kind(lam_share=1.0),
    "strongest_correlation_negative": Kind(_strongest_correlation_negative, lam_share=0.005),
    "reenter_opposite_sign": Kind(_correlated, shape=(6, 3), lam_share=0.002, qualifies=_changes_sign),
    "near_collinear": Kind(_near_collinear, lam_share=1e-7),
    "beyond_least_squares": Kind(lam_share=0.0),
    "t_zero": Kind(lam_share=3.0),
    "three_way_tie": Kind(_three_way_tie),
    "wide_tiny_lam": Kind(shape=(4, 7), lam_share=1e-7),
    "y_scaled_1e-9": Kind(_tiny_y),
    "zero_weights": Kind(_zero_weights),
}
