"""Run the lasso kernel on the few columns that matter, and check the rest by matrix products.

G, c, w, u, R, order, k, sign and b are as in `face.py`, on the working columns. A note on an
answer is a pair (estimated error, tied).
"""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dpotrf

from convexreg.inputs import EPS, Array
from convexreg.memory import require_memory
from convexreg.problem.data import Data
from convexreg.problem.design import Design
from convexreg.problem.elastic import Elastic

NOT_FACTORED = -1.0  # no lam is negative, so the kernel will factor the system itself
SAFE_PIVOT = 1e-6  # of |x_j|: near the root of `cholesky.IN_SPAN`, the kernel must judge dependence
CORRELATION_ERROR = 4 * EPS  # of |x_j| times the size of the residual's terms
NEAR_BOUND = 16  # times that error: the same margin for a tie as `face.AT_BOUND`
VANISHING_LAM = 1e-13  # of lambda_max: a smaller lam is lost in the rounding of the correlations

# These choose which columns and which lams to try, so they bear on time and not on optimality.
BATCH_RATIO = 0.7  # lam falls by at most this factor between two checks of all columns
LIKELY_TO_ENTER = 0.46  # of lam l1_j: a little under the bound, which is 1/2
CLEAR_EXCESS = 1e3 * EPS  # of |y| |x_j|: no column is taken in on a guess that is only rounding
MAX_EXTRAPOLATION = 20  # times the last fall of lam
SMALL_LAM = 1e-3  # of lambda_max: few columns are left to enter below it, so steps may be longer
SHORT_STEP, LONG_STEP = 0.3, 0.03  # the ratio of one intermediate lam to the last, above and below that
COMPLETE_STEP = 1e-3  # the same, where no column is outside the set


class WorkingSet:
    """The kernel's state on `columns`, or on all if None. It warm-starts each solve from the one before."""

    def __init__(self, data: Data, P: Elastic, columns: Array | None = None) -> None:
        self.data, self.P = data, P
        self.y_norm = data.length
        self.xy = data.correlations
        self.k = 0
        self.lam = np.inf  # of the last solve
        self.complete = columns is None
        self.columns: Array
        self.order: Array
        if columns is None:
            self.columns = np.arange(data.p)
            self.G = data.gram
            self.R = np.empty((data.p, data.p))
            self.c, self.w, self.u = self.xy, P.l1 / 2, P.l2
            self.order = np.zeros(data.p, np.int64)
            self.sign, self.b = np.zeros((2, data.p))
            return
        self.columns, self.order = np.zeros((2, 0), np.int64)
        self.G, self.R = np.empty((2, 0, 0))
        self.sign, self.b = np.zeros((2, 0))
        self.store = np.empty((0, data.design.shape[0]))  # the working columns of a dense X, one to a row
        self.seen: list[tuple[float, Array]] = []  # the last two (lam, X'r)
        self.extend(columns)

    def extend(self, new: Array) -> None:
        """Take in the columns `new`, as inactive ones."""
        design = self.data.design
        old = len(self.columns)
        size = old + len(new)
        if size > len(self.G):
            self._make_room(size)
        self.columns = np.concatenate([self.columns, new])
        added = design.take(new)
        if design.sparse:
            self.design = design.take(self.columns)
        else:
            self.store[old:size] = added.base.T
            shift = None if design.shift is None else design.shift[self.columns]
            self.design = Design(self.store[:size].T, shift, design.root)
        self.G[old:size, :size] = added.gram(self.design)
        self.G[:old, old:size] = self.G[old:size, :old].T
        self.c = self.xy[self.columns]
        self.w = self.P.l1[self.columns] / 2
        self.u = self.P.l2[self.columns]
        self.order = _padded(self.order, size)
        self.sign = _padded(self.sign, size)
        self.b = _padded(self.b, size)

    def reweight(self, l1: Array) -> None:
        self.P = self.P._replace(l1=l1)
        self.w = l1[self.columns] / 2
        self.sign[:] = np.where(self.b != 0, np.sign(self.b), self.sign)  # a column of no weight may have crossed zero

    def _make_room(self, size: int) -> None:
        """Grow the buffers to hold `size` columns, and half as many again."""
        rows, old = self.data.design.shape[0], len(self.columns)
        room = min(self.data.p, max(size + size // 2, 256) + 8)
        rank = room if self.P.l2.any() else min(room, rows + 1)
        require_memory(16 * room**2, f"A working set of {size} columns")
        self.G = _grown(self.G, old, room)
        self.R = _grown(self.R, self.k, rank)
        if not self.data.design.sparse:
            store = np.empty((room, rows))
            store[:old] = self.store[:old]
            self.store = store

    def solve_within(self, lams: Array) -> tuple[Array, Array]:
        """Coefficients of the working columns and notes, a row for each lam, with all other columns at zero."""
        from convexreg.routes.active_set import kernel

        size = len(self.c)
        coefs = np.zeros((len(lams), size))
        notes = np.zeros((len(lams), 2))
        self._slope = np.zeros(size)
        done = 0
        for _ in range(1000 + len(lams)):  # the kernel pauses on long work, and for a large factorisation
            factored = NOT_FACTORED
            if self.k > kernel.SMALL and self.u.any():
                factored = self._refactor(lams[done])
            self.k, more = kernel.minimise(
                self.G, self.c, self.w, self.u, self.P.nonneg, self.R, self.order, self.k,
                self.sign, self.b, lams[done:], factored, self.y_norm,
                coefs[done:], self._slope, notes[done:], np.empty((3, size)),
            )  # fmt: skip
            done += more
            if done == len(lams):
                break
        self.lam = lams[-1]
        return coefs, notes

    def _refactor(self, lam: float) -> float:
        """R'R = G + lam diag(u) on the active columns, by LAPACK. Returns lam, or NOT_FACTORED."""
        from convexreg.routes.active_set import kernel

        active, system = self.order[: self.k], np.empty((self.k, self.k))
        kernel.gather(self.G, self.u, lam, active, system)
        factor, failed = dpotrf(system.T, lower=True, clean=False, overwrite_a=True)
        if failed or (factor.diagonal() < SAFE_PIVOT * self.data.norms[self.columns[active]]).any():
            return NOT_FACTORED
        self.R[: self.k, : self.k] = factor.T
        return lam

    def slope(self) -> Array:
        """d coef / d lam at the last solve, for all columns."""
        return self.spread(_padded(self._slope, len(self.columns)))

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

    def violators(self, lams: Array, coefs: Array, correlations: Array) -> tuple[Array, Array]:
        """The outside columns with |x_j'r| > lam w_j at some lam; and for each lam, whether any is near that."""
        norms = self.data.norms
        excess = np.multiply.outer(lams, self.P.l1 / 2)
        np.subtract(self.P.pressure(correlations), excess, out=excess)  # in place: a path's array is large
        excess[:, self.columns] = -np.inf
        worst = excess.max(axis=0)

        fit_terms = (coefs**2 @ norms[self.columns] ** 2).max()
        noise = CORRELATION_ERROR * np.sqrt(self.y_norm**2 + fit_terms) * norms
        new = np.flatnonzero(worst > noise)
        near = np.flatnonzero(worst > -NEAR_BOUND * noise)
        doubtful = (excess[:, near] > -NEAR_BOUND * noise[near]).any(axis=1)
        return self._best(new, worst[new] / norms[new]), doubtful

    def _best(self, columns: Array, scores: Array) -> Array:
        """The columns of highest score, as many as cost about one more check of all columns."""
        room = int(self.data.p**0.5) + 16 + self.k // 2
        if len(columns) <= room:
            return columns
        return np.sort(columns[np.argpartition(-scores, room)[:room]])

    def _anticipate(self, lam: float) -> None:
        """Take in the columns whose correlation, carried on in a line, nearly meets its bound by `lam`."""
        last_lam, guess = self.seen[-1] if self.seen else (np.inf, self.xy)
        if len(self.seen) > 1 and self.seen[0][0] > last_lam > lam:
            earlier_lam, earlier = self.seen[0]
            ahead = (last_lam - lam) / (earlier_lam - last_lam)
            guess = guess + (guess - earlier) * min(ahead, MAX_EXTRAPOLATION)
        excess = self.P.pressure(guess) - LIKELY_TO_ENTER * lam * self.P.l1
        excess[self.columns] = 0
        new = np.flatnonzero(excess > CLEAR_EXCESS * self.y_norm * self.data.norms)
        if len(new):
            self.extend(self._best(new, excess[new] / self.data.norms[new]))

    def solve(self, lams: Array, top: float) -> tuple[Array, Array]:
        """Coefficients of all columns and notes for falling `lams`, where `top` is about lambda_max."""
        if self.complete and lams[-1] > 0:
            return self.solve_within(lams)
        coefs = np.zeros((len(lams), self.data.p))
        notes = np.zeros((len(lams), 2))
        done = 0
        while done < len(lams):
            self._approach(lams[done], top)
            end = done + max(1, int((lams[done:] >= BATCH_RATIO * lams[done]).sum()))
            part, notes[done:end] = self._solve_and_extend(lams[done:end], rounds=self.data.p)
            coefs[done:end, self.columns[: part.shape[1]]] = part
            done = end
        return coefs, notes

    def _approach(self, lam: float, top: float) -> None:
        """Continuation: solve at falling values on the way to `lam`.

        For a wide X this keeps the set small, and it leads lam = 0 to the fit of least penalty.
        """
        is_wide = 2 * self.data.p > self.data.n
        while is_wide or lam == 0:
            last = min(self.lam, top)
            if self.complete:
                intermediate = last * COMPLETE_STEP
            elif last > SMALL_LAM * top:
                intermediate = last * SHORT_STEP
            else:
                intermediate = last * LONG_STEP
            if not (lam < BATCH_RATIO * intermediate and intermediate > VANISHING_LAM * top):
                return
            self._solve_and_extend(np.array([intermediate]), rounds=1)

    def _solve_and_extend(self, lams: Array, rounds: int) -> tuple[Array, Array]:
        """`solve_within`, with more columns until none outside violates its bound."""
        if self.complete:
            return self.solve_within(lams)
        self._anticipate(lams[-1])
        for _ in range(rounds):
            coefs, notes = self.solve_within(lams)
            # A column that comes and goes within one batch is rare, and the certificate finds it.
            correlations = self.correlations(coefs[-1])
            new, doubtful = self.violators(lams[-1:], coefs[-1:], correlations[None])
            interpolates = lams[-1] == 0 and self.k >= self.data.n - self.data.intercept
            if len(new) == 0 or interpolates:
                break
            self.extend(new)
        notes[:, 1] += doubtful
        self.seen = [*self.seen[-1:], (lams[-1], correlations)]
        return coefs, notes


def _padded(values: Array, size: int) -> Array:
    return np.concatenate([values, np.zeros(size - len(values), values.dtype)])


def _grown(square: Array, used: int, room: int) -> Array:
    larger = np.empty((room, room))
    larger[:used, :used] = square[:used, :used]
    return larger
