"""The lasso, the elastic net and ridge in rational arithmetic, with no tolerance anywhere."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from flint import fmpq, fmpq_mat, fmpz_mat

from convexreg.errors import TooLargeError
from convexreg.inputs import Array
from convexreg.problem.data import Data

MAX_ENTRIES, MAX_ACTIVE = 2_000_000, 300
Point = dict[int, Any]  # the non-zero variables, by column


def rational(value: Any) -> Any:
    """The exact value of an integer, a Fraction, a Decimal or a double."""
    value = Fraction(value.item() if isinstance(value, np.generic) else value)
    return fmpq(value.numerator, value.denominator)


def fraction(value: Any) -> Fraction:
    value = fmpq(value)
    return Fraction(int(value.p), int(value.q))


def _integers(rows: Array) -> tuple[Array, list[Any]]:
    """rows = integers * unit, with one rational unit a row."""
    if rows.dtype == object:
        exact = [[fraction(rational(v)) for v in row] for row in rows]
        common = [math.lcm(*(v.denominator for v in row)) for row in exact]
        whole = [[int(v * d) for v in row] for row, d in zip(exact, common, strict=True)]
        return np.array(whole, dtype=object), [fmpq(1, d) for d in common]
    mantissa, exponent = np.frexp(rows)
    digits = (mantissa * 2.0**53).astype(np.int64)
    spare = np.log2(np.maximum(digits & -digits, 1)).astype(np.int64)  # trailing zero bits
    digits, exponent = digits >> spare, exponent - 53 + spare
    lowest = np.where(rows.any(axis=1), np.where(rows != 0, exponent, 2000).min(axis=1), 0)
    shifts = np.where(rows != 0, exponent - lowest[:, None], 0)
    return digits.astype(object) << shifts.astype(object), [fmpq(2) ** int(e) for e in lowest]


def require_small(data: Data, active: Any = 0) -> None:
    entries = data.n * data.p
    if entries > MAX_ENTRIES or active > MAX_ACTIVE:
        size = f"{entries:,} entries" if entries > MAX_ENTRIES else f"{active} active columns"
        raise TooLargeError(
            f"Exact arithmetic takes up to {MAX_ENTRIES:,} entries of X and {MAX_ACTIVE} "
            f"non-zero coefficients; this problem has {size}."
        )


class System:
    """|y - Z x|_W^2 / 2 + lam sum_j (w_j |x_j| + u_j x_j^2 / 2) with Z, y and W whole numbers.

    The intercept is a last, unpenalised column of ones, and coef_j = unit_j x_j.
    """

    def __init__(self, data: Data, l1: Array, l2: Array, scale: Array, nonneg: bool) -> None:
        """`l1` and `l2` are the exact weights of the coefficients times `scale`."""
        require_small(data)
        self.data = data
        given: list[Any] = [a if u is None else u for a, u in zip(data.rows, data.unrounded, strict=True)]
        X, y, w = given
        X = (X.toarray() if sp.issparse(X) else X).reshape(len(y), data.p)
        self.Z, units = _integers(np.vstack([X.T, np.ones((int(data.intercept), len(y)))]))
        (self.y,), (y_unit,) = _integers(y.reshape(1, -1))
        (self.W,), (w_unit,) = _integers((np.ones(len(y)) if w is None else w).reshape(1, -1))
        self.matrix = fmpz_mat(self.Z.tolist())
        self.unit, self.loss_unit = [y_unit / u for u in units], w_unit * y_unit**2
        self.y_unit = y_unit
        self.p, self.nonneg = data.p, nonneg
        self.w, self.u = [fmpq(0)] * len(units), [fmpq(0)] * len(units)
        for j in range(data.p):
            unit = rational(scale[j]) * self.unit[j]
            self.w[j] = rational(l1[j]) * unit / (2 * self.loss_unit)
            self.u[j] = rational(l2[j]) * unit**2 / self.loss_unit

    def point(self, coef: Any, intercept: Any = None) -> Point:
        """The variables for some coefficients; the intercept is the best one unless given."""
        x = {j: rational(b) / self.unit[j] for j, b in enumerate(coef) if b != 0}
        if self.data.intercept:
            residual, denominator = self.residual(x)
            best = fmpq(self.W @ residual, int(denominator) * self.W.sum())
            x[self.p] = best if intercept is None else rational(intercept) / self.unit[self.p]
        return x

    def coef(self, x: Point) -> list[Fraction]:
        """The coefficients, then the intercept."""
        return [fraction(x[j] * self.unit[j] if j in x else 0) for j in range(self.p + 1)]

    def penalty(self, x: Point) -> Any:
        terms = (2 * self.w[j] * abs(v) + self.u[j] * v * v for j, v in x.items())
        return sum(terms, fmpq(0)) * self.loss_unit

    def loss(self, x: Point) -> Any:
        residual, denominator = self.residual(x)
        return self.W @ residual**2 * self.loss_unit / denominator**2

    def residual(self, x: Point) -> tuple[Array, Any]:
        """y - Z x, as whole numbers over one denominator."""
        if not x:
            return self.y, fmpq(1).q
        whole, denominator = fmpq_mat([list(x.values())]).numer_denom()
        fitted = (whole * fmpz_mat(self.Z[list(x)].tolist())).entries()
        return self.y * int(denominator) - np.array([int(v) for v in fitted], dtype=object), denominator

    def correlations(self, x: Point) -> tuple[list[Any], Any]:
        """Z'W (y - Z x), as whole numbers over one denominator."""
        residual, denominator = self.residual(x)
        return (self.matrix * fmpz_mat(len(residual), 1, (self.W * residual).tolist())).entries(), denominator

    def fitted(self, x: Point) -> Array:
        residual, denominator = self.residual(x)
        unit = fraction(self.y_unit / denominator)
        return np.array([unit * v for v in self.y * int(denominator) - residual])

    def residuals(self, x: Point) -> Array:
        """y - fitted, rounded to doubles."""
        residual, denominator = self.residual(x)
        unit = fraction(self.y_unit / denominator)
        return np.array([float(unit * v) for v in residual])

    def signed(self, j: int) -> bool:
        return j < self.p and (self.nonneg or self.w[j] > 0)

    def violations(self, x: Point, lam: Any) -> dict[int, Any]:
        """For each column that breaks stationarity, its correlation less the nearest valid one."""
        products, denominator = self.correlations(x)
        found = {}
        for j, g in enumerate(products):
            bound = lam * self.w[j] * denominator
            if x.get(j, 0) != 0:
                miss = g - lam * self.u[j] * x[j] * denominator - (bound if x[j] > 0 else -bound)
            elif g > bound or (g < -bound and not (self.nonneg and j < self.p)):
                miss = g - (bound if g > 0 else -bound)
            else:
                continue
            if miss != 0:
                found[j] = miss / denominator
        return found

    def normal_equations(self, columns: list[int], lam: Any) -> tuple[Any, list[Any]]:
        require_small(self.data, len(columns) - self.data.intercept)
        weighted = fmpz_mat((self.Z[columns] * self.W).tolist())
        gram = fmpq_mat(weighted * fmpz_mat(self.Z[columns].T.tolist()))
        for i, j in enumerate(columns):
            gram[i, i] += lam * self.u[j]
        return gram, (weighted * fmpz_mat(len(self.y), 1, self.y.tolist())).entries()

    def descend(self, x: Point, sign: dict[int, int], lam: Any) -> Point:
        """The minimum over the face that `sign` names, less the columns that reach zero first."""
        x = {j: x.get(j, fmpq(0)) for j in sign}
        while columns := list(x):
            gram, c = self.normal_equations(columns, lam)
            rhs = [[c[i] - lam * self.w[j] * sign[j]] for i, j in enumerate(columns)]
            try:
                target = gram.solve(fmpq_mat(rhs)).entries()
                move, reach = {j: target[i] - x[j] for i, j in enumerate(columns)}, [fmpq(1)]
            except ZeroDivisionError:  # dependent columns: slide where the fit stays, downhill
                null = gram.numer_denom()[0].nullspace()[0]
                move, reach = {j: fmpq(null[i, 0]) for i, j in enumerate(columns) if null[i, 0]}, []
                uphill = sum(self.w[j] * sign[j] * v for j, v in move.items())
                if uphill > 0 or (uphill == 0 and move[last := list(move)[-1]] * sign[last] > 0):
                    move = {j: -v for j, v in move.items()}
            stops = {j: -x[j] / v for j, v in move.items() if self.signed(j) and v * sign[j] < 0}
            if not stops and not reach:
                j = [j for j in move if j < self.p][-1]
                stops = {j: -x[j] / move[j]}
            step = min([*reach, *stops.values()])
            x = {j: v + step * move.get(j, 0) for j, v in x.items() if stops.get(j) != step}
            if reach and step == 1:
                break
        return {j: v for j, v in x.items() if v != 0}

    def minimise(self, x: Point, lam: Any) -> Point:
        """The minimiser at lam, by an active-set method from x. Each round lowers the objective."""
        entering: dict[int, Any] = {}
        while True:
            sign = {j: 1 if v > 0 else -1 for j, v in (x | entering).items() if v != 0}
            x = self.descend(x, sign, lam)
            if not (found := self.violations(x, lam)):
                return x
            worst = max(found, key=lambda j: abs(found[j]) * self.unit[j] ** -1 / self._norm(j))
            entering = {worst: found[worst]}
            if lam * self.u[worst] > 0:  # a ridge term keeps any set of columns independent
                entering = {j: v for j, v in found.items() if self.u[j] > 0} | entering

    def _norm(self, j: int) -> Any:
        return rational(self.data.norms[j] or 1.0) if j < self.p else fmpq(1)

    def slope(self, x: Point, lam: Any) -> Point:
        """dx/dlam on the active set of x."""
        if not x:
            return {}
        rhs = [[-self.w[j] * (1 if v > 0 else -1) - self.u[j] * v] for j, v in x.items()]
        return dict(zip(x, self.normal_equations(list(x), lam)[0].solve(fmpq_mat(rhs)).entries(), strict=True))

    def lambda_max(self) -> tuple[Point, Any]:
        """The fit at t = 0 and its smallest multiplier, which is None where there is none."""
        w, u = self.w, self.u
        held = [j for j in range(self.p) if w[j] + u[j] > 0]
        # No correlation exceeds |z_j| |y|, so this bound keeps every penalised column out.
        bound = fmpq(int(self.W @ self.y**2) + max((int(self.W @ self.Z[j] ** 2) for j in held), default=0))
        self.w = [bound if w[j] + u[j] > 0 else fmpq(0) for j in range(len(w))]
        try:
            x = self.minimise({}, fmpq(1))
        finally:
            self.w = w
        return x, self.surface_multiplier(x)

    def surface_multiplier(self, x: Point) -> Any:
        """The only lam that could make x stationary or, where P is 0, the least; None if none can."""
        for j, v in x.items():
            if v != 0 and self.w[j] + self.u[j] > 0:
                products, denominator = self.correlations(x)
                rate = self.w[j] * (1 if v > 0 else -1) + self.u[j] * v
                return max(products[j] / (denominator * rate), fmpq(0))
        pulls = {j: abs(v) for j, v in self.violations(x, fmpq(0)).items() if self.w[j] + self.u[j] > 0}
        if any(self.w[j] == 0 for j in pulls):
            return None
        return max((v / self.w[j] for j, v in pulls.items()), default=fmpq(0))

    @cached_property
    def faint(self) -> Any:
        """A lam so small that its fit is the limit at 0, to more digits than a double has."""
        squares = [int(self.W @ self.Z[j] ** 2) for j in range(self.p)]
        reach = math.isqrt(int(self.W @ self.y**2)) + 1
        lams = [
            q / (u + w * (math.isqrt(q) + 1) / reach)
            for q, w, u in zip(squares, self.w, self.u, strict=False)
            if q and w + u
        ]
        least = min(lams, default=fmpq(1))
        return fmpq(2) ** (least.p.bit_length() - least.q.bit_length() - 200)

    def ball(self, x: Point, t: Any, guess: Any) -> tuple[Point, Any]:
        """The fit of radius t and its multiplier; t = None asks for the unpenalised fit of least P.

        Newton's method on lam is exact for the lasso. With a ridge term the root is irrational,
        and the search stops once lam is good to 80 bits.
        """
        curved = any(self.u)
        if t == 0 or not (curved or any(self.w)):
            return self.lambda_max()
        low, high, lam = fmpq(0), None, guess
        if curved and t is None:
            return self.minimise(x, self.faint), fmpq(0)
        while True:
            x = self.minimise(x, lam)
            size, slope = self.penalty(x), self.slope(x, lam)
            if size == t:
                return x, lam
            low, high = (low, lam) if t is None or size < t else (lam, high)
            pulls = (slope[j] * (self.w[j] * (1 if v > 0 else -1) + self.u[j] * v) for j, v in x.items())
            rate = 2 * self.loss_unit * sum(pulls)
            goal = lam + (t - size) / rate if rate and t is not None else fmpq(0)
            if curved and (abs(goal - lam) < lam / 2**80):
                return x, lam
            if not curved and goal <= 0:  # a piece that is optimal at both ends is the path
                end = {j: v - lam * slope[j] for j, v in x.items()}
                kept = all(v * x[j] >= 0 or not self.signed(j) for j, v in end.items())
                if kept and not self.violations(end, fmpq(0)):
                    return {j: v for j, v in end.items() if v != 0}, fmpq(0)
            if curved and lam < self.faint:
                return x, fmpq(0)
            if not (low < goal and (high is None or goal < high)):
                goal = (low + high) / 2 if low and high else lam / 2 ** (60 if curved else 10)
            grid = fmpq(2) ** (100 + goal.q.bit_length() - goal.p.bit_length())
            lam = (goal * grid).floor() / grid if curved else goal
