"""The reference route for ridge and least squares: one SVD serves every lam."""

from __future__ import annotations

import numpy as np

from convexreg.inputs import EPS, Array
from convexreg.problem.data import Data
from convexreg.problem.solution import Strength
from convexreg.rounding import ROUNDING
from convexreg.routes.active_set.reference import Estimate


class Spectrum:
    """X diag(u)^(-1/2) = U diag(d) V', once the unpenalised columns are projected out."""

    def __init__(self, data: Data, u: Array) -> None:
        design, self.y = data.compressed
        self.X, self.norms = design.dense(), data.norms
        used = data.norms > 0
        self.u = u if u.any() else np.ones(data.p)  # least squares takes the shortest solution
        self.unpenalised = not u.any()
        self.held, self.free = (np.flatnonzero(used & m) for m in (self.u > 0, self.u == 0))
        self.free_inverse = _pseudoinverse(self.X[:, self.free], data.norms[self.free])
        self.through = self.free_inverse @ self.X[:, self.held]
        Z = self.X[:, self.held] - self.X[:, self.free] @ self.through
        self.root = np.sqrt(self.u[self.held])
        if self.unpenalised and len(self.held) <= data.n - data.intercept:
            self._factor(Z, data.norms[self.held])  # a unique fit needs no particular metric
            if self.rank == len(self.held):
                return
        self._factor(Z, np.sqrt(self.u[self.held]))

    def _factor(self, Z: Array, root: Array) -> None:
        self.root = root
        self.U, self.d, self.Vt = np.linalg.svd(Z / root, full_matrices=False)
        noise = 4 * EPS * np.sqrt(max(Z.shape)) * np.linalg.norm(self.norms[self.held] / root)
        self.rank = int((self.d > noise).sum())
        self.U, self.d, self.Vt = self.U[:, : self.rank], self.d[: self.rank], self.Vt[: self.rank]
        self.z = self.U.T @ self.y

    def inverse(self, lam: float, v: Array) -> Array:
        """(X'X + lam diag(u))^-1 v, by eliminating the unpenalised columns."""
        scaled = (v[self.held] - v[self.free] @ self.through) / self.root
        inside = self.Vt @ scaled
        held = (inside / (self.d**2 + lam)) @ self.Vt
        if lam > 0 and self.rank < len(self.held):
            held += (scaled - inside @ self.Vt) / lam
        x = np.zeros(len(v))
        x[self.held] = held / self.root
        x[self.free] = self.free_inverse @ (v[self.free] @ self.free_inverse) - self.through @ x[self.held]
        return x

    def solve(self, strength: Strength) -> Estimate:
        lam = multiplier(self.d, self.z, strength.value) if strength.ball and not self.unpenalised else strength.value
        reported, lam = (0.0 if strength.ball else lam, 0.0) if self.unpenalised else (None, lam)
        coef = np.zeros(len(self.u))
        coef[self.held] = (self.d * self.z / (self.d**2 + lam)) @ self.Vt / self.root
        coef[self.free] = self.free_inverse @ self.y - self.through @ coef[self.held]
        for _ in range(2):  # refinement restores the digits of the small columns
            coef += self.inverse(lam, (self.y - self.X @ coef) @ self.X - lam * self.u * coef)
            if strength.ball and lam > 0:
                slope = -self.inverse(lam, self.u * coef)
                step = (strength.value - self.u @ coef**2) / (2 * (self.u * coef) @ slope)
                coef, lam = coef + step * slope, max(float(lam + step), 0.0)
        length = np.linalg.norm(self.y)
        noise = EPS * self.norms * np.hypot(length, np.linalg.norm(self.norms * coef))
        moved = self.inverse(lam, 2 * noise * np.cos(2.4 * np.arange(len(coef)) ** 2))
        error = np.max(np.abs(moved) * np.sqrt(self.norms**2 + lam * self.u)) / (length or 1)
        deficient = lam == 0 and self.rank < len(self.held)
        tied = deficient or np.trace(self.free_inverse @ self.X[:, self.free]) < len(self.free) - 0.5
        return Estimate(lam if reported is None else reported, coef, error, bool(tied))


class KernelSpectrum:
    """For a wide, sparse X: the same U and d from the small matrix X diag(u)^-1 X', and no V."""

    def __init__(self, data: Data, u: Array) -> None:
        self.data, self.unpenalised = data, not u.any()
        self.u = np.ones(data.p) if self.unpenalised else u
        values, U = np.linalg.eigh(data.design.kernel(1 / self.u))
        used = np.flatnonzero(values > len(values) * EPS * values[-1])[::-1]
        self.U, self.d = U[:, used], np.sqrt(values[used])

    def solve(self, strength: Strength) -> Estimate:
        design, y = self.data.design, self.data.target
        lam = multiplier(self.d, y @ self.U, strength.value) if strength.ball else strength.value
        ridge, dual, coef = 0.0 if self.unpenalised else lam, np.zeros(len(y)), np.zeros(len(self.u))
        for _ in range(3):  # refinement restores what squaring X lost
            dual += self.U @ ((y - design.predict(coef) - ridge * dual) @ self.U / (self.d**2 + ridge))
            before, coef = coef, design.correlate(dual) / self.u
        error = np.abs((coef - before) * self.data.norms).max() / (self.data.length or 1)
        return Estimate(ridge if strength.ball else lam, coef, error, False)


def multiplier(d: Array, z: Array, t: float) -> float:
    """The root of the secular equation sum (d z / (d^2 + lam))^2 = t, or 0 if the ball is slack.

    Newton's method on the inverse square root of that sum rises to the root monotonically.
    """
    lam = 0.0
    for _ in range(200):
        terms = (d * z / (d**2 + lam)) ** 2
        if terms.sum() <= t * (1 + ROUNDING):
            break
        lam += terms.sum() * (np.sqrt(terms.sum() / t) - 1) / (terms / (d**2 + lam)).sum()
    return float(lam)


def _pseudoinverse(X: Array, norms: Array) -> Array:
    return np.linalg.pinv(X / norms) / norms[:, None] if X.size else X.T
