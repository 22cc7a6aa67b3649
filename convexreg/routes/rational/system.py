"""The lasso, the elastic net and ridge in rational arithmetic, with no tolerance anywhere."""

from __future__ import annotations

import copy
import math
from fractions import Fraction
from typing import Any

import numpy as np
import scipy.sparse as sp
from flint import fmpq, fmpq_mat, fmpz_mat

from convexreg.errors import TooLargeError
from convexreg.inputs import Array
from convexreg.problem.data import Data
from convexreg.routes.rational.ball import with_lasso, with_ridge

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
    # A double is an odd number times a power of two. The least power in a row is its unit.
    mantissa, exponent = np.frexp(rows)
    digits = (mantissa * 2.0**53).astype(np.int64)
    trailing_zeros = np.log2(np.maximum(digits & -digits, 1)).astype(np.int64)
    odd = digits >> trailing_zeros
    exponent = exponent - 53 + trailing_zeros
    least = np.where(rows != 0, exponent, np.iinfo(np.int64).max).min(axis=1)
    least[~rows.any(axis=1)] = 0
    shifts = np.where(rows != 0, exponent - least[:, None], 0)
    return odd.astype(object) << shifts.astype(object), [fmpq(2) ** int(e) for e in least]


def _sign(value: Any) -> int:
    return 1 if value > 0 else -1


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
        self.p, self.nonneg = data.p, nonneg
        given: list[Any] = [a if u is None else u for a, u in zip(data.rows, data.unrounded, strict=True)]
        X, y, weights = given
        if data.offset is not None:
            y = np.array([fraction(rational(a) - rational(b)) for a, b in zip(y.ravel(), data.offset, strict=True)])
        if sp.issparse(X):
            X = X.toarray()
        if weights is None:
            weights = np.ones(len(y))
        ones = np.ones((int(data.intercept), len(y)))
        self.Z, units = _integers(np.vstack([X.reshape(len(y), data.p).T, ones]))  # a column to a row
        (self.y,), (self.y_unit,) = _integers(y.reshape(1, -1))
        (self.W,), (weight_unit,) = _integers(weights.reshape(1, -1))
        self.matrix = fmpz_mat(self.Z.tolist())
        self.unit = [self.y_unit / unit for unit in units]
        self.loss_unit = weight_unit * self.y_unit**2
        self.w = [fmpq(0)] * len(units)
        self.u = [fmpq(0)] * len(units)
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
        """P, in the caller's units."""
        terms = (2 * self.w[j] * abs(v) + self.u[j] * v * v for j, v in x.items())
        return sum(terms, fmpq(0)) * self.loss_unit

    def loss(self, x: Point) -> Any:
        """The weighted sum of squared residuals, in the caller's units."""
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
        weighted = fmpz_mat(len(residual), 1, (self.W * residual).tolist())
        return (self.matrix * weighted).entries(), denominator

    def fitted(self, x: Point) -> Array:
        """Z x in the caller's units, as Fractions."""
        residual, denominator = self.residual(x)
        unit = fraction(self.y_unit / denominator)
        return np.array([unit * v for v in self.y * int(denominator) - residual])

    def residuals(self, x: Point) -> Array:
        """y - fitted, rounded to doubles."""
        residual, denominator = self.residual(x)
        unit = fraction(self.y_unit / denominator)
        return np.array([float(unit * v) for v in residual])

    def squared_norm(self, vector: Array) -> int:
        """|vector|_W^2"""
        return int(self.W @ vector**2)

    def is_penalised(self, j: int) -> bool:
        return self.w[j] + self.u[j] > 0

    def has_kink(self, j: int) -> bool:
        """Whether the objective stops being one quadratic where x_j changes sign."""
        return j < self.p and (self.nonneg or self.w[j] > 0)

    def penalty_slope(self, j: int, value: Any) -> Any:
        """w_j sign(x_j) + u_j x_j, at x_j = value, which is not zero."""
        return self.w[j] * _sign(value) + self.u[j] * value

    def violations(self, x: Point, lam: Any) -> dict[int, Any]:
        """g_j less the nearest point of lam times the penalty's subdifferential, where that is not zero.

        Here g = Z'W (y - Z x), so x is optimal if and only if there is none.
        """
        products, denominator = self.correlations(x)
        scaled_lam = lam * denominator
        found = {}
        for j, g in enumerate(products):
            bound = scaled_lam * self.w[j]
            may_be_negative = not self.nonneg or j == self.p
            if x.get(j, 0) != 0:
                nearest = scaled_lam * self.penalty_slope(j, x[j])
            elif g > bound:
                nearest = bound
            elif g < -bound and may_be_negative:
                nearest = -bound
            else:
                continue
            if g != nearest:
                found[j] = (g - nearest) / denominator
        return found

    def normal_equations(self, columns: list[int], lam: Any) -> tuple[Any, list[Any]]:
        """Z'WZ + lam diag(u) and Z'Wy, on `columns`."""
        require_small(self.data, len(columns) - self.data.intercept)
        weighted = fmpz_mat((self.Z[columns] * self.W).tolist())
        gram = fmpq_mat(weighted * fmpz_mat(self.Z[columns].T.tolist()))
        for i, j in enumerate(columns):
            gram[i, i] += lam * self.u[j]
        return gram, (weighted * fmpz_mat(len(self.y), 1, self.y.tolist())).entries()

    def descend(self, x: Point, sign: dict[int, int], lam: Any) -> Point:
        """The minimum over the face that `sign` names, less the columns that meet their kinks on the way."""
        x = {j: x.get(j, fmpq(0)) for j in sign}
        arrived = False
        while x and not arrived:
            columns = list(x)
            gram, c = self.normal_equations(columns, lam)
            right = fmpq_mat([[c[i] - lam * self.w[j] * sign[j]] for i, j in enumerate(columns)])
            try:
                minimum = gram.solve(right).entries()
            except ZeroDivisionError:
                x = self._drop_dependent_column(x, sign, gram)
                continue
            move = {j: minimum[i] - x[j] for i, j in enumerate(columns)}
            kinks = self._steps_to_kinks(x, sign, move)
            step = min([fmpq(1), *kinks.values()])
            x = _moved(x, move, step, kinks)
            arrived = step == 1
        return {j: v for j, v in x.items() if v != 0}

    def _drop_dependent_column(self, x: Point, sign: dict[int, int], gram: Any) -> Point:
        """Move along a null vector, which keeps the fit, and not up the penalty, until a variable is zero."""
        null = gram.numer_denom()[0].nullspace()[0]
        move = {j: fmpq(null[i, 0]) for i, j in enumerate(x) if null[i, 0]}
        rise = sum(self.w[j] * sign[j] * v for j, v in move.items())
        last = list(move)[-1]
        if rise > 0 or (rise == 0 and move[last] * sign[last] > 0):
            move = {j: -v for j, v in move.items()}
        stops = self._steps_to_kinks(x, sign, move)
        if not stops:  # the objective is level along the line, so any coefficient may go
            j = [j for j in move if j < self.p][-1]
            stops = {j: -x[j] / move[j]}
        return _moved(x, move, min(stops.values()), stops)

    def _steps_to_kinks(self, x: Point, sign: dict[int, int], move: Point) -> dict[int, Any]:
        """The s with x_j + s move_j = 0, for each column that is heading for its kink."""
        return {j: -x[j] / v for j, v in move.items() if self.has_kink(j) and v * sign[j] < 0}

    def minimise(self, x: Point, lam: Any) -> Point:
        """The minimiser at lam, by an active-set method from x. Each round lowers the objective."""
        entering: dict[int, Any] = {}
        while True:
            sign = {j: _sign(v) for j, v in (x | entering).items() if v != 0}
            x = self.descend(x, sign, lam)
            found = self.violations(x, lam)
            if not found:
                return x
            worst = max(found, key=lambda j: abs(found[j]) / self._column_norm(j))
            entering = {worst: found[worst]}
            if lam * self.u[worst] > 0:  # a ridge term keeps any set of columns independent
                entering = {j: v for j, v in found.items() if self.u[j] > 0}

    def _column_norm(self, j: int) -> Any:
        """Roughly proportional to |z_j|. It only decides which column enters first."""
        if j == self.p:
            return self.unit[j]
        return self.unit[j] * rational(self.data.norms[j] or 1.0)

    def slope(self, x: Point, lam: Any) -> Point:
        """dx/dlam = -(Z'WZ + lam diag(u))^-1 (w sign(x) + u x), on the active set of x."""
        if not x:
            return {}
        gram, _ = self.normal_equations(list(x), lam)
        right = fmpq_mat([[-self.penalty_slope(j, v)] for j, v in x.items()])
        return dict(zip(x, gram.solve(right).entries(), strict=True))

    def lambda_max(self) -> tuple[Point, Any]:
        """The fit at t = 0 and its smallest multiplier, which is None where there is none."""
        # No correlation exceeds |z_j| |y| <= |z_j|^2 + |y|^2, so that weight keeps a column at zero.
        squares = [self.squared_norm(self.Z[j]) for j in range(self.p) if self.is_penalised(j)]
        weight = fmpq(self.squared_norm(self.y) + max(squares, default=0))
        heavy = copy.copy(self)
        heavy.w = [weight if self.is_penalised(j) else fmpq(0) for j in range(len(self.w))]
        x = heavy.minimise({}, fmpq(1))
        return x, self.surface_multiplier(x)

    def surface_multiplier(self, x: Point) -> Any:
        """The only lam that could make x stationary or, where P is 0, the least; None if none can."""
        for j, v in x.items():
            if v != 0 and self.is_penalised(j):
                products, denominator = self.correlations(x)
                return max(products[j] / (denominator * self.penalty_slope(j, v)), fmpq(0))
        pressures = {j: abs(v) for j, v in self.violations(x, fmpq(0)).items() if self.is_penalised(j)}
        if any(self.w[j] == 0 for j in pressures):  # a ridge term has no slope at zero
            return None
        return max((v / self.w[j] for j, v in pressures.items()), default=fmpq(0))

    def ball(self, x: Point, t: Any, guess: Any) -> tuple[Point, Any]:
        """The fit under P <= t and its multiplier; t = None asks for the unpenalised fit of least P."""
        if t == 0 or not (any(self.u) or any(self.w)):
            return self.lambda_max()
        search = with_ridge if any(self.u) else with_lasso
        return search(self, x, t, guess)


def _moved(x: Point, move: Point, step: Any, stops: dict[int, Any]) -> Point:
    """x + step move, without the columns that stop at just that step."""
    return {j: v + step * move.get(j, 0) for j, v in x.items() if stops.get(j) != step}
