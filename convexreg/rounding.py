"""What double precision can and cannot resolve."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.linalg.lapack import dpotrf

from convexreg.inputs import EPS, Array, frozen

ROUNDING = 8 * EPS  # what a sum of products may lose, as a share of its terms
DEPENDENT = 1e-13  # a singular value under this share of the largest is rounding, with room to spare
CLEAR_EIGENVALUE = 1e-8  # of a correlation matrix: far above the rounding of its entries
TINY = 1e-300  # added to a denominator, so that 0 / 0 is 0


def rounding_of_sum(count: int) -> float:
    """What a sum of `count` products may lose, as a share of its terms. The errors add like a random walk."""
    return ROUNDING + EPS * count**0.5


def numerical_rank(singular_values: Array) -> int:
    """How many singular values stand clear of rounding. The columns should have equal lengths."""
    return int(np.count_nonzero(singular_values > DEPENDENT * singular_values.max(initial=0)))


def has_independent_columns(matrix: Array) -> bool:
    rows, columns = matrix.shape
    if columns == 0 or columns > rows:
        return columns == 0
    unit = matrix / (np.linalg.norm(matrix, axis=0) + TINY)
    is_clearly_so = not dpotrf(unit.T @ unit - CLEAR_EIGENVALUE * np.eye(columns))[1]  # far cheaper than an SVD
    return is_clearly_so or numerical_rank(np.linalg.svd(unit, compute_uv=False)) == columns


def signs(count: int) -> Array:
    """A fixed pattern of +-1 with no structure."""
    return np.sign(np.cos(2.4 * np.arange(count) ** 2))


@lru_cache(maxsize=16)
def noise(count: int) -> Array:
    """A fixed stand-in for rounding errors, about 1 in size. Equal sizes could cancel exactly."""
    return frozen(signs(count) * (1 + np.cos(1.3 * np.arange(count)) / 2))
