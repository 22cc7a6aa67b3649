"""Sections 2.7 to 6: the lasso's conditions, closed forms, geometry and covariance."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.linalg import inv, solve

from convexreg import closed_form, duals
from convexreg.inputs import Array
from convexreg.model.catalogue import lasso, ols, ridge
from convexreg.model.fit import Fit
from convexreg.papers.claims import APART, Claim, Test, always, at, b0_of, close, gram, of_b0, unit_gram

PRODUCT_OF_ZEROS = 1e-20  # of a b_j and a b0_j that are both zero but for rounding


def intercept_is_mean() -> Test:
    def holds(fit: Fit) -> bool:
        X, y = fit.model.X, fit.model.y
        centred = lasso(X - X.mean(axis=0), y).solve(t=fit.t)
        scale = np.abs(y).max()  # the mean itself may be near zero
        return close(centred.intercept + scale, y.mean() + scale)

    return always(holds)


def smooth_kkt(fit: Fit) -> bool:
    gradient = 2 * fit.model.X.T @ (fit.fitted - fit.model.y)
    b0 = b0_of(fit)  # added to both sides, it gives zero a scale
    return close(gradient + fit.lam * np.sign(fit.coef) + b0, b0)


def equation_3(b0: Array, t: float) -> Array:
    return closed_form.soft_threshold(b0, max((np.abs(b0).sum() - t) / len(b0), 0))


def quadratic_form(constant: bool) -> Callable[[Fit], bool]:
    def holds(fit: Fit) -> bool:
        full = fit.model.solve(lam=0)
        error = full.coef - fit.coef
        claimed = error @ gram(fit) @ error + (full.loss if constant else 0)
        return close(fit.loss + 1, claimed + 1)  # the 1 gives a scale where both are near zero

    return holds


def two_variables(b0: Array, t: float) -> Array:
    return np.maximum(t / 2 + (b0 - b0[::-1]) / 2, 0)


def positive_pair(b0: Array, t: float) -> bool:
    return len(b0) == 2 and b0.min() > 0 and t <= b0.sum()


def as_ridge(share: float, drop_zeros: bool) -> Callable[[Fit], bool]:
    """b = (X'X + share lam W^-)^-1 X'y, with W = diag |b_j|."""

    def holds(fit: Fit) -> bool:
        columns = fit.active if drop_zeros else np.arange(len(fit.coef))
        if not len(columns):
            return True
        X, coef = fit.model.X[:, columns], fit.coef[columns]
        inverse = np.linalg.pinv(np.diag(np.abs(coef)))
        return close(solve(X.T @ X + share * fit.lam * inverse, X.T @ fit.model.y), coef)

    return holds


def sandwich(fit: Fit) -> bool:
    X = fit.model.X[:, fit.active]
    M = inv(X.T @ X + fit.lam / 2 * np.diag(1 / np.abs(fit.coef[fit.active])))
    return not len(fit.active) or close((M @ X.T) @ (M @ X.T).T, M @ X.T @ X @ M)


CLAIMS = [
    Claim("2.7, the intercept", "With centred columns, the lasso's intercept is the mean of y.", intercept_is_mean()),
    Claim(
        "2.7 and 4.1, standardising",
        "Columns with sum x^2 / n = 1 can have X'X = I.",
        unit_gram(False),
        correction=("They give X'X = nI at best, so the soft threshold is lam / 2n.", unit_gram(True)),
    ),
    Claim(
        "3.2, the KKT conditions",
        "The lasso's solution is stationary, feasible and complementary, with mu >= 0.",
        always(lambda fit: duals.kkt(fit.model, fit.coef, t=fit.strength.value).ok),
    ),
    Claim(
        "4.1, equation (4)",
        "2 (b_j - b0_j) + lam sign(b_j) = 0 for every j.",
        always(smooth_kkt, design="orthonormal"),
        condition=(
            "No b_j is zero. At a zero, sign(b_j) stands for any number in [-1, 1].",
            always(lambda fit: not fit.coef.all() or smooth_kkt(fit), design="orthonormal"),
        ),
    ),
    Claim(
        "4.1, signs",
        "Where X'X = I, no coefficient has the opposite sign to b0_j.",
        always(lambda fit: (fit.coef * b0_of(fit) >= -PRODUCT_OF_ZEROS).all(), design="orthonormal"),
    ),
    Claim(
        "4.1, equation (3)",
        "Where X'X = I, b_j = sign(b0_j) (|b0_j| - gamma)+ with gamma = ((sum |b0_j| - t) / p)+.",
        at(equation_3, [0.5, 1, 5, 6], 5, of_b0(equation_3)),
        correction=(
            "The sum and the count p run over the non-zero coefficients only, so (3) holds while none is zero.",
            of_b0(closed_form.orthonormal_lasso),
        ),
    ),
    Claim(
        "5.1, the residual",
        "The least-squares residual is orthogonal to the columns: X'(y - Xb) = 0.",
        always(lambda fit: close(fit.model.X.T @ fit.fitted, fit.model.X.T @ fit.model.y), ols),
    ),
    Claim(
        "5.2, no corners",
        "Ridge sets no coefficient to zero, but by accident (here: X'X = I, t > 0 and no zero in b0).",
        always(
            lambda fit: fit.coef.all(),
            ridge,
            design="orthonormal",
            assume=lambda X, y, t: t > 0 and np.abs(X.T @ y).min() > APART,
        ),
    ),
    Claim(
        "5.3, the quadratic form",
        "|y - Xb|^2 = (b0 - b)' X'X (b0 - b).",
        always(quadratic_form(False)),
        correction=("Add the constant |y - X b0|^2.", always(quadratic_form(True))),
    ),
    Claim(
        "5.3, two variables",
        "For b0 > 0, b_1 = (t/2 + (b0_1 - b0_2)/2)+ and b_2 = (t/2 - (b0_1 - b0_2)/2)+.",
        at(two_variables, [1, 5], 2, of_b0(two_variables, assume=positive_pair)),
        condition=(
            "|b0_1 - b0_2| <= t <= b0_1 + b0_2. Below that range, the larger coefficient is t.",
            of_b0(two_variables, assume=lambda b0, t: positive_pair(b0, t) and t >= np.ptp(b0)),
        ),
    ),
    Claim(
        "6 and 8.2, the lasso as a ridge fit",
        "b = (X'X + lam W^-)^-1 X'y, with W = diag |b_j| and lam the multiplier.",
        always(as_ridge(1, drop_zeros=False)),
        correction=("It needs lam / 2, with the zero coefficients dropped.", always(as_ridge(0.5, drop_zeros=True))),
    ),
    Claim(
        "6, the covariance",
        "With M = (X'X + lam W^-)^-1 held fixed, M X'y has covariance M X'X M sigma^2.",
        always(sandwich),
    ),
]
