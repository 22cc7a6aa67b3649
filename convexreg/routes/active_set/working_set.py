"""Run the lasso kernel on the few columns that matter, and check the rest by matrix products."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dpotrf

from convexreg.inputs import EPS, Array, require_memory
from convexreg.problem.data import Data
from convexreg.problem.design import Design
from convexreg.problem.elastic import Elastic

SPAN = 0.7  # lam falls by at most this factor between two checks of all columns


class WorkingSet:
    """The kernel's state on `columns`. It warm-starts each solve from the one before."""

    def __init__(self, data: Data, P: Elastic, columns: Array | None = None) -> None:
        self.data, self.P = data, P
        self.length = float(np.sqrt(data.target @ data.target))
        self.xy = data.design.correlate(data.target)
        self.k, self.lam = 0, np.inf
        self.complete = columns is None
        self.columns: Array
        self.order: Array
        if columns is None:
            self.columns, self.G = np.arange(data.p), data.gram
            self.R = np.empty((data.p, data.p))
            self.c, self.w, self.u = self.xy, P.l1 / 2, P.l2
            self.order, (self.sign, self.b) = np.zeros(data.p, np.int64), np.zeros((2, data.p))
            return
        self.columns, self.order = np.zeros((2, 0), np.int64)
        self.G, self.R = np.empty((2, 0, 0))
        self.sign, self.b = np.zeros((2, 0))
        self.store = np.empty((0, data.design.shape[0]))
        self.seen: list[tuple[float, Array]] = []  # the last two (lam, X'r)
        self.extend(columns)

    def extend(self, new: Array) -> None:
        design, old, size = self.data.design, len(self.columns), len(self.columns) + len(new)
        if size > len(self.G):
            room = min(self.data.p, max(size + size // 2, 256) + 8)
            rank = room if self.P.l2.any() else min(room, design.shape[0] + 1)
            require_memory(16 * room**2, f"A working set of {size} columns")
            self.G, self.R = _grown(self.G, old, room), _grown(self.R, self.k, rank)
            if not design.sparse:
                self.store, before = np.empty((room, design.shape[0])), self.store
                self.store[:old] = before[:old]
        self.columns, added = np.concatenate([self.columns, new]), design.take(new)
        if design.sparse:
            self.design = design.take(self.columns)
        else:
            self.store[old:size] = added.base.T
            shift = None if design.shift is None else design.shift[self.columns]
            self.design = Design(self.store[:size].T, shift, design.root)
        self.G[old:size, :size] = added.gram(self.design)
        self.G[:old, old:size] = self.G[old:size, :old].T
        self.c, self.w, self.u = (a[self.columns] for a in (self.xy, self.P.l1 / 2, self.P.l2))
        self.order, self.sign, self.b = (
            np.concatenate([a, np.zeros(len(new), a.dtype)]) for a in (self.order, self.sign, self.b)
        )

    def settle(self, lams: Array) -> tuple[Array, Array]:
        """Coefficients of the working columns and notes (error, tied), a row for each lam."""
        from convexreg.routes.active_set import kernel

        coefs, notes = np.zeros((len(lams), len(self.c))), np.zeros((len(lams), 2))
        self.slope, done = np.zeros(len(self.c)), 0
        for _ in range(1000 + len(lams)):
            factored = self.refactor(lams[done]) if self.k > kernel.SMALL and self.u.any() else -1.0
            self.k, more = kernel.settle(
                self.G, self.c, self.w, self.u, self.P.nonneg, self.R, self.order, self.k,
                self.sign, self.b, lams[done:], factored, self.length,
                coefs[done:], self.slope, notes[done:], np.empty((3, len(self.c))),
            )  # fmt: skip
            done += more
            if done == len(lams):
                break
        self.lam = lams[-1]
        return coefs, notes

    def refactor(self, lam: float) -> float:
        """Put the ridge term of `lam` into R, and return lam; or -1, to leave that to the kernel."""
        active = self.order[: self.k]
        system = self.G.take(active[:, None] * len(self.G) + active)
        system.flat[:: self.k + 1] += lam * self.u[active]
        factor, failed = dpotrf(system.T, lower=True, clean=False, overwrite_a=True)
        if failed or (factor.diagonal() < 1e-6 * self.data.norms[self.columns[active]]).any():
            return -1.0
        self.R[: self.k, : self.k] = factor.T
        return lam

    def spread(self, values: Array) -> Array:
        """From the working columns to all columns."""
        if self.complete:
            return values
        full = np.zeros((*values.shape[:-1], self.data.p))
        full[..., self.columns] = values
        return full

    def correlations(self, coefs: Array) -> Array:
        """X'r for all columns."""
        return self.data.design.correlate(self.data.target - self.design.predict(coefs))

    def missing(self, lams: Array, coefs: Array, products: Array) -> tuple[Array, Array]:
        """The outside columns that should be active at some lam, and whether any is in doubt."""
        excess = products.copy() if self.P.nonneg else np.abs(products)
        excess -= np.multiply.outer(lams, self.P.l1 / 2)
        excess[:, self.columns] = -np.inf
        worst, norms = excess.max(axis=0), self.data.norms
        noise = 4 * EPS * np.sqrt(self.length**2 + (coefs**2 @ norms[self.columns] ** 2).max()) * norms
        new = np.flatnonzero(worst > noise)
        near = np.flatnonzero(worst > -16 * noise)
        return self.best(new, worst[new] / norms[new]), (excess[:, near] > -16 * noise[near]).any(axis=1)

    def best(self, columns: Array, scores: Array) -> Array:
        room = int(self.data.p**0.5) + 16 + self.k // 2  # costs about one more check of all columns
        return columns if len(columns) <= room else np.sort(columns[np.argpartition(-scores, room)[:room]])

    def anticipate(self, lam: float) -> None:
        """Take in the columns whose correlation, carried on in a line, meets its bound by `lam`."""
        now, guess = self.seen[-1] if self.seen else (np.inf, self.xy)
        if len(self.seen) > 1 and self.seen[0][0] > now > lam:
            before, earlier = self.seen[0]
            guess = guess + (guess - earlier) * min((now - lam) / (before - now), 20)
        excess = (guess if self.P.nonneg else np.abs(guess)) - 0.46 * lam * self.P.l1
        excess[self.columns] = 0
        new = np.flatnonzero(excess > 1e3 * EPS * self.length * self.data.norms)
        if len(new):
            self.extend(self.best(new, excess[new] / self.data.norms[new]))

    def solve(self, lams: Array, top: float) -> tuple[Array, Array]:
        """Coefficients and notes for falling `lams`, where `top` is about lambda_max."""
        if self.complete and lams[-1] > 0:
            return self.settle(lams)
        coefs, notes = np.zeros((len(lams), self.data.p)), np.zeros((len(lams), 2))
        done, wide = 0, 2 * self.data.p > self.data.n
        while done < len(lams):
            last = min(self.lam, top)
            # Stepping stones keep the set small, and lead lam = 0 to the fit of least penalty.
            stone = last * (1e-3 if self.complete else 0.3 if last > 1e-3 * top else 0.03)
            if lams[done] < 0.7 * stone and stone > 1e-13 * top and (wide or lams[done] == 0):
                self.checked(np.array([stone]), rounds=1)
                continue
            end = done + max(1, int((lams[done:] >= SPAN * lams[done]).sum()))
            part, notes[done:end] = self.checked(lams[done:end], rounds=self.data.p)
            coefs[done:end, self.columns[: part.shape[1]]], done = part, end
        return coefs, notes

    def checked(self, lams: Array, rounds: int) -> tuple[Array, Array]:
        """`settle`, with more columns until none outside is wanted."""
        if self.complete:
            return self.settle(lams)
        self.anticipate(lams[-1])
        for _ in range(rounds):
            size = len(self.columns)
            coefs, notes = self.settle(lams)
            # A column that comes and goes within one batch is rare, and the certificate finds it.
            products = self.correlations(coefs[-1])
            new, doubtful = self.missing(lams[-1:], coefs[-1:], products[None])
            if len(new) == 0 or (lams[-1] == 0 and self.k >= self.data.n - self.data.intercept):
                break
            self.extend(new)
        notes[:, 1] += doubtful
        self.seen = [*self.seen[-1:], (lams[-1], products)]
        return coefs[:, :size], notes


def _grown(square: Array, used: int, room: int) -> Array:
    larger = np.empty((room, room))
    larger[:used, :used] = square[:used, :used]
    return larger
