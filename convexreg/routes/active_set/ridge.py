"""min |y - X b|^2 + lam sum_j u_j b_j^2: the reference route for ridge and least squares.

One SVD serves every lam.
"""

from __future__ import annotations

import numpy as np

from convexreg.inputs import EPS, Array
from convexreg.problem.data import Data
from convexreg.problem.solution import Strength
from convexreg.rounding import ROUNDING
from convexreg.routes.active_set.reference import Estimate

# Of sqrt(max(n, p)) |X|_F, with X taken before the projection, since that is what rounding saw.
SINGULAR_VALUE_ERROR = 4 * EPS


class Spectrum:
    """Z diag(root)^-1 = U diag(d) V', where root^2 = u.

    Z = X_penalised - X_free on_free is what the free columns leave of the penalised ones.
    """

    def __init__(self, data: Data, u: Array) -> None:
        design, self.y = data.compressed
        self.X = design.dense()
        self.norms = data.norms
        self.unpenalised = not u.any()
        self.u = np.ones(data.p) if self.unpenalised else u  # least squares takes the shortest solution
        nonzero = data.norms > 0
        self.penalised = np.flatnonzero(nonzero & (self.u > 0))
        self.free = np.flatnonzero(nonzero & (self.u == 0))
        self.free_inverse = _pseudoinverse(self.X[:, self.free], data.norms[self.free])
        self.on_free = self.free_inverse @ self.X[:, self.penalised]
        Z = self.X[:, self.penalised] - self.X[:, self.free] @ self.on_free
        if self.unpenalised and len(self.penalised) <= data.n - data.intercept:
            # A unique fit is the shortest in every metric, so take the best conditioned.
            self._factor(Z, data.norms[self.penalised])
            if self.rank == len(self.penalised):
                return
        self._factor(Z, np.sqrt(self.u[self.penalised]))

    def _factor(self, Z: Array, root: Array) -> None:
        U, d, Vt = np.linalg.svd(Z / root, full_matrices=False)
        noise = SINGULAR_VALUE_ERROR * np.sqrt(max(Z.shape)) * np.linalg.norm(self.norms[self.penalised] / root)
        self.rank = rank = int((d > noise).sum())
        self.root = root
        self.U, self.d, self.Vt = U[:, :rank], d[:rank], Vt[:rank]
        self.z = self.U.T @ self.y

    def inverse(self, lam: float, v: Array) -> Array:
        """(X'X + lam diag(u))^-1 v, by eliminating the free columns."""
        reduced = (v[self.penalised] - v[self.free] @ self.on_free) / self.root
        along_v = self.Vt @ reduced
        solved = (along_v / (self.d**2 + lam)) @ self.Vt
        if lam > 0 and self.rank < len(self.penalised):  # on the null space of Z, only lam acts
            solved += (reduced - along_v @ self.Vt) / lam
        x = np.zeros(len(v))
        x[self.penalised] = solved / self.root
        x[self.free] = self.free_inverse @ (v[self.free] @ self.free_inverse) - self.on_free @ x[self.penalised]
        return x

    def solve(self, strength: Strength) -> Estimate:
        """b = diag(root)^-1 V diag(d / (d^2 + lam)) U'y on the penalised columns; least squares on the rest."""
        if self.unpenalised:
            lam = 0.0
        elif strength.ball:
            lam = multiplier(self.d, self.z, strength.value)
        else:
            lam = strength.value
        coef = np.zeros(len(self.u))
        coef[self.penalised] = (self.d * self.z / (self.d**2 + lam)) @ self.Vt / self.root
        coef[self.free] = self.free_inverse @ self.y - self.on_free @ coef[self.penalised]
        for _ in range(2):  # iterative refinement restores the digits of the small columns
            residual = self.y - self.X @ coef
            coef += self.inverse(lam, residual @ self.X - lam * self.u * coef)
            if strength.ball and lam > 0:
                coef, lam = self._onto_sphere(coef, lam, strength.value)
        reported = lam if strength.ball else strength.value
        return Estimate(reported, coef, self._error(coef, lam), self._is_tied(lam))

    def _onto_sphere(self, coef: Array, lam: float, t: float) -> tuple[Array, float]:
        """One Newton step in lam on  sum_j u_j b_j^2 = t."""
        slope = -self.inverse(lam, self.u * coef)
        rate = 2 * (self.u * coef) @ slope
        step = (t - self.u @ coef**2) / rate
        return coef + step * slope, max(float(lam + step), 0.0)

    def _error(self, coef: Array, lam: float) -> float:
        """How far rounding errors in X'r would move the coefficients, as a share of |y|."""
        y_norm = np.linalg.norm(self.y)
        noise = EPS * self.norms * np.hypot(y_norm, np.linalg.norm(self.norms * coef))
        pattern = np.cos(2.4 * np.arange(len(coef)) ** 2)  # fixed, and with no structure
        moved = self.inverse(lam, 2 * noise * pattern)
        return np.max(np.abs(moved) * np.sqrt(self.norms**2 + lam * self.u)) / (y_norm or 1)

    def _is_tied(self, lam: float) -> bool:
        """Whether the columns that no ridge term acts on are dependent."""
        if lam == 0 and self.rank < len(self.penalised):
            return True
        free_rank = np.trace(self.free_inverse @ self.X[:, self.free])  # a projection's trace is its rank
        return bool(free_rank < len(self.free) - 0.5)


class KernelSpectrum:
    """X diag(u)^-1 X' = U diag(d^2) U'. For a wide, sparse X this gives the same U and d, and needs no V."""

    def __init__(self, data: Data, u: Array) -> None:
        self.data = data
        self.unpenalised = not u.any()
        self.u = np.ones(data.p) if self.unpenalised else u
        values, U = np.linalg.eigh(data.design.kernel(1 / self.u))
        noise = len(values) * EPS * values[-1]
        used = np.flatnonzero(values > noise)[::-1]
        self.U, self.d = U[:, used], np.sqrt(values[used])

    def solve(self, strength: Strength) -> Estimate:
        """b = diag(u)^-1 X' dual, where (X diag(u)^-1 X' + lam I) dual = y."""
        design, y = self.data.design, self.data.target
        if self.unpenalised:
            lam = 0.0
        elif strength.ball:
            lam = multiplier(self.d, y @ self.U, strength.value)
        else:
            lam = strength.value
        dual, coef = np.zeros(len(y)), np.zeros(len(self.u))
        for _ in range(3):  # iterative refinement restores what squaring X lost
            residual = y - design.predict(coef) - lam * dual
            dual += self.U @ (residual @ self.U / (self.d**2 + lam))
            before, coef = coef, design.correlate(dual) / self.u
        error = np.abs((coef - before) * self.data.norms).max() / (self.data.length or 1)
        return Estimate(lam if strength.ball else strength.value, coef, error, False)


def multiplier(d: Array, z: Array, t: float) -> float:
    """The root of the secular equation sum (d z / (d^2 + lam))^2 = t, or 0 if the ball is slack.

    Newton's method on the inverse square root of that sum rises to the root monotonically.
    """
    lam = 0.0
    for _ in range(200):
        terms = (d * z / (d**2 + lam)) ** 2
        size = terms.sum()
        if size <= t * (1 + ROUNDING):
            break
        lam += size * (np.sqrt(size / t) - 1) / (terms / (d**2 + lam)).sum()
    return float(lam)


def _pseudoinverse(X: Array, norms: Array) -> Array:
    """Taken with columns of unit length, so that the rank does not depend on their units."""
    if X.size == 0:
        return X.T
    return np.linalg.pinv(X / norms) / norms[:, None]
