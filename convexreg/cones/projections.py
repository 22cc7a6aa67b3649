"""The nearest point of a semidefinite, exponential or power cone. The last axis holds one cone's point."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from convexreg.inputs import Array
from convexreg.rounding import TINY

HALVINGS = 64  # more than a double has bits
MAX_ANGLE = 50  # past rho = sinh(50), the exponential cone's ray is an axis to rounding


def semidefinite(v: Array) -> Array:
    """Q max(D, 0) Q', for the matrix Q D Q' whose lower triangle, by rows, is v.

    The entries of v that are off the diagonal carry a factor sqrt(2), so that lengths agree.
    """
    order = int(np.sqrt(2 * v.shape[-1]))
    i, j = np.tril_indices(order)
    weight = np.where(i == j, 1, np.sqrt(2))
    matrix = np.zeros((*v.shape[:-1], order, order))
    matrix[..., i, j] = v / weight
    values, vectors = np.linalg.eigh(matrix)
    nearest = (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.swapaxes(-1, -2)
    return nearest[..., i, j] * weight


def exponential(v: Array) -> Array:
    """The nearest point with s exp(r / s) <= t.

    It is v itself, or on the face s = 0, or on a ray (rho, 1, exp rho).
    """
    r, s, t = np.moveaxis(v, -1, 0)
    with np.errstate(all="ignore"):
        inside = (s > 0) & (s * np.exp(r / s) <= t)
        rho = _exponential_ray(r, s, t)
        damping = np.exp(-np.maximum(rho, 0))  # keeps the ray's last entry from overflowing
        ray = np.stack([rho * damping, damping, np.exp(np.minimum(rho, 0))], axis=-1)
        along = np.maximum((ray * v).sum(-1), 0) / (ray * ray).sum(-1)
        on_ray = ray * along[..., None]
    on_face = np.stack([np.minimum(r, 0), np.zeros_like(s), np.maximum(t, 0)], axis=-1)
    on_boundary = np.where(((r <= 0) & (s <= 0))[..., None], on_face, on_ray)
    return np.where(inside[..., None], v, on_boundary)


def _exponential_ray(r: Array, s: Array, t: Array) -> Array:
    """The root rho of  primal exp(rho) - polar exp(-rho) = t (rho^2 - rho + 1)  (Friberg, 2023).

    It is unique where primal = (rho - 1) r + s and polar = r - rho s are both positive.
    The search is in arcsinh(rho), so that it spans many orders of magnitude.
    """

    def is_past(angle: Array) -> Array:
        rho = np.sinh(angle)
        primal = (rho - 1) * r + s
        polar = r - rho * s
        # Both sides are divided by exp |rho|.
        left = primal * np.exp(rho - abs(rho)) - polar * np.exp(-rho - abs(rho))
        return left > t * (rho * rho - rho + 1) * np.exp(-abs(rho))

    primal_root, polar_root = 1 - s / r, r / s
    low = np.maximum(np.where(r > 0, primal_root, -np.inf), np.where(s < 0, polar_root, -np.inf))
    high = np.minimum(np.where(r < 0, primal_root, np.inf), np.where(s > 0, polar_root, np.inf))
    low, high = np.arcsinh([low, high]).clip(-MAX_ANGLE, MAX_ANGLE)
    return np.sinh(_bisect(is_past, low, high))


def power(exponents: Array, v: Array) -> Array:
    """The nearest point to v = (x, z) with prod x_i^a_i >= |z|, for the `exponents` a (Hien, 2015).

    If its last entry has size r, the others are (x_i + sqrt(x_i^2 + 4 a_i r (|z| - r))) / 2.
    """
    x, z = v[..., :-1], v[..., -1]
    size = np.abs(z)

    def others(r: Array) -> Array:
        lift = 4 * exponents * (r * (size - r))[..., None]
        total = np.sqrt(x * x + lift) + np.abs(x)
        return np.where(x >= 0, total, lift / np.maximum(total, TINY)) / 2  # neither form cancels

    def is_past(r: Array) -> Array:
        return (others(r) ** exponents).prod(axis=-1) < r

    r = _bisect(is_past, np.zeros_like(size), size)
    return np.concatenate([others(r), (np.sign(z) * r)[..., None]], axis=-1)


def _bisect(is_past: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Entry by entry, the point between `low` and `high` where `is_past` turns true."""
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        past = is_past(middle)
        low = np.where(past, low, middle)
        high = np.where(past, middle, high)
    return (low + high) / 2
