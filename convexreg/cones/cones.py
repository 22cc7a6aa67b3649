"""Products of cones, and the projection on their dual with its derivative."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from convexreg.inputs import Array

ZERO, NONNEG, SOC, PSD, EXP, POWER = range(6)


class Projection(NamedTuple):
    """z, and dz/du = diag(diagonal) + L R', where L and R have entries (row, term, value)."""

    z: Array
    diagonal: Array
    left: tuple[Array, Array, Array]
    right: tuple[Array, Array, Array]
    terms: int


@dataclass(frozen=True, eq=False)
class Cones:
    """For each row: its kind of cone, whether it opens a cone, and its exponent in a power cone."""

    kind: Array
    opens: Array
    exponent: Array

    @staticmethod
    def of(kind: int, sizes: Sequence[int] | Array, exponent: Sequence[float] = ()) -> Cones:
        rows = int(np.sum(sizes))
        opens = np.zeros(rows, dtype=bool)
        opens[np.cumsum(sizes, dtype=int) - np.array(sizes, dtype=int)] = True
        return Cones(np.full(rows, kind), opens, np.array(exponent) if exponent else np.zeros(rows))

    @staticmethod
    def scalars(kind: int, rows: int) -> Cones:
        return Cones(np.full(rows, kind), np.ones(rows, dtype=bool), np.zeros(rows))

    @staticmethod
    def product(parts: Sequence[Cones]) -> Cones:
        fields = zip(*((part.kind, part.opens, part.exponent) for part in parts), strict=True)
        return Cones(*(np.concatenate(field) for field in fields))

    def take(self, rows: Array) -> Cones:
        return Cones(self.kind[rows], self.opens[rows], self.exponent[rows])

    @cached_property
    def number(self) -> Array:
        """The cone that each row belongs to."""
        return np.cumsum(self.opens) - 1

    @cached_property
    def starts(self) -> Array:
        return np.flatnonzero(self.opens)

    @cached_property
    def polyhedral(self) -> bool:
        return bool(self.kind.max(initial=0) <= NONNEG)

    @property
    def iterative(self) -> bool:
        """Whether projecting on some cone takes an iteration."""
        return bool(self.kind.max(initial=0) > SOC)

    def shared(self, values: Array, pick: np.ufunc = np.maximum) -> Array:
        """The largest value in each cone, for all its rows: a cone can only be scaled whole."""
        return values if self.polyhedral else pick.reduceat(values, self.starts)[self.number]

    def families(self) -> Iterator[tuple[Array, Callable[[Array], Array]]]:
        """Like cones beyond the second-order ones: their rows, one cone a row, and projection."""
        sizes = np.diff(self.starts, append=len(self.kind))
        kinds = self.kind[self.starts]
        for kind, size in sorted(set(zip(kinds[kinds > SOC], sizes[kinds > SOC], strict=True))):
            rows = self.starts[(kinds == kind) & (sizes == size), None] + np.arange(size)
            power = partial(_power, self.exponent[rows[:, :-1]])
            yield rows, _semidefinite if kind == PSD else _exponential if kind == EXP else power

    def project(self, u: Array) -> Projection:
        """The nearest point of the dual cone."""
        diagonal = ((self.kind == ZERO) | (u > 0)).astype(float)
        none = np.zeros(0, int), np.zeros(0, int), np.zeros(0)
        if self.polyhedral:
            return Projection(diagonal * u, diagonal, none, none, 0)
        # A second-order cone's point (t, v) has eigenvalues t +- |v| along (1, +-v / |v|).
        soc, cone = self.kind == SOC, self.number
        t, length = u[self.starts][cone], np.sqrt(np.bincount(cone, (u * ~self.opens) ** 2))[cone]
        diagonal[soc] = ((t >= length) & (t > 0))[soc]
        z = diagonal * u
        rows = np.flatnonzero(soc & (np.abs(t) < length))
        head, t, length = self.opens[rows], t[rows], length[rows]
        plus, minus = np.where(head, 1, u[rows] / length), np.where(head, 1, -u[rows] / length)
        share = (1 + t / length) / 2
        z[rows], diagonal[rows] = share * length * plus, share
        term, terms = 2 * (np.cumsum(head) - 1), 2 * int(head.sum())
        left = [(rows, term, (1 - share) * plus / 2), (rows, term + 1, -share * minus / 2)]
        right = [(rows, term, plus), (rows, term + 1, minus)]
        for rows, project in self.families():
            # Moreau gives the dual projection. Differences give its derivative to 8 digits,
            # which only sets how fast Newton's method converges, not where.
            point = np.nan_to_num(u[rows], posinf=0, neginf=0)
            size = point.shape[-1]
            h = 1e-8 * np.maximum(np.abs(point).max(axis=1, keepdims=True), 1e-8)
            moved = point + np.vstack([np.zeros(size), np.eye(size)])[:, None] * h
            images = moved + project(-moved)
            inside, polar = ((np.abs(a) <= 1e-6 * h).all(axis=(0, 2)) for a in (images - moved, images))
            z[rows] = np.where(inside[:, None], point, images[0] * ~polar[:, None])
            diagonal[rows], edge = inside[:, None], ~(inside | polar)
            rows, images, h = rows[edge], images[:, edge], h[edge]
            term = terms + np.arange(rows.size).reshape(rows.shape)
            entries = np.broadcast_arrays(rows, term.T[..., None], (images[1:] - images[0]) / h)
            left.append((entries[0].ravel(), entries[1].ravel(), entries[2].ravel()))
            right.append((rows.ravel(), term.ravel(), np.ones(rows.size)))
            terms += rows.size
        return Projection(z, diagonal, joined(left), joined(right), terms)


def joined(entries: Sequence[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    rows, columns, values = (np.concatenate(field) for field in zip(*entries, strict=True))
    return rows, columns, values


def _semidefinite(v: Array) -> Array:
    order = int(np.sqrt(2 * v.shape[-1]))
    i, j = np.tril_indices(order)
    weight = np.where(i == j, 1, np.sqrt(2))
    matrix = np.zeros((*v.shape[:-1], order, order))
    matrix[..., i, j] = v / weight
    values, vectors = np.linalg.eigh(matrix)
    return ((vectors * np.maximum(values, 0)[..., None, :]) @ vectors.swapaxes(-1, -2))[..., i, j] * weight


def _bisect(past: Callable[[Array], Array], low: Array, high: Array) -> Array:
    for _ in range(64):
        middle = (low + high) / 2
        beyond = past(middle)
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    return (low + high) / 2


def _exponential(v: Array) -> Array:
    """The nearest point with s exp(r / s) <= t: it is v, on the face s = 0, or on a ray
    (rho, 1, exp rho), where rho is the root of one rising function (Friberg, 2023)."""
    r, s, t = np.moveaxis(v, -1, 0)

    def past(angle: Array) -> Array:
        rho = np.sinh(angle)
        primal, polar = (rho - 1) * r + s, r - rho * s
        height = primal * np.exp(rho - abs(rho)) - polar * np.exp(-rho - abs(rho))
        return height > t * (rho * rho - rho + 1) * np.exp(-abs(rho))

    with np.errstate(all="ignore"):
        low = np.arcsinh(np.maximum(np.where(r > 0, 1 - s / r, -np.inf), np.where(s < 0, r / s, -np.inf)))
        high = np.arcsinh(np.minimum(np.where(r < 0, 1 - s / r, np.inf), np.where(s > 0, r / s, np.inf)))
        rho = np.sinh(_bisect(past, low.clip(-50, 50), high.clip(-50, 50)))
        damp = np.exp(-np.maximum(rho, 0))
        ray = np.stack([rho * damp, damp, np.exp(np.minimum(rho, 0))], axis=-1)
        curved = ray * (np.maximum((ray * v).sum(-1), 0) / (ray * ray).sum(-1))[..., None]
        inside = (s > 0) & (s * np.exp(r / s) <= t)
    flat = np.stack([np.minimum(r, 0), np.zeros_like(s), np.maximum(t, 0)], axis=-1)
    return np.where(inside[..., None], v, np.where(((r <= 0) & (s <= 0))[..., None], flat, curved))


def _power(alpha: Array, v: Array) -> Array:
    """The nearest point with prod x_i^alpha_i >= |z|, found through its |z| (Hien, 2015)."""
    x, size = v[..., :-1], np.abs(v[..., -1])

    def base(r: Array) -> Array:
        lift = 4 * alpha * (r * (size - r))[..., None]
        root = np.sqrt(x * x + lift) + np.abs(x)
        return np.where(x >= 0, root, lift / np.maximum(root, 1e-300)) / 2

    r = _bisect(lambda r: (base(r) ** alpha).prod(axis=-1) < r, np.zeros_like(size), size)
    point = base(r)
    return np.concatenate([point, (np.sign(v[..., -1]) * r)[..., None]], axis=-1)
