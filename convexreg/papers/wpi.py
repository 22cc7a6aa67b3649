"""The claims of the WPI report, "basic proofs for lasso", in its order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import det, eigvalsh, inv, solve

from convexreg import closed_form, datasets, duals, inference, select
from convexreg.inputs import Array
from convexreg.model.catalogue import lasso, ols, ridge
from convexreg.model.fit import Fit
from convexreg.papers.claims import (
    Claim,
    Evidence,
    Test,
    always,
    at,
    close,
    formula,
    is_monotone,
    of_b0,
    show,
    unit_gram,
)


def gram(fit: Fit, k: float = 0.0) -> Array:
    return fit.model.X.T @ fit.model.X + k * np.eye(len(fit.coef))


def equation_3(b0: Array, t: float) -> Array:
    return closed_form.soft_threshold(b0, max((np.abs(b0).sum() - t) / len(b0), 0))


def two_variables(b0: Array, t: float) -> Array:
    return np.maximum(t / 2 + (b0 - b0[::-1]) / 2, 0)


def positive_pair(b0: Array, t: float) -> bool:
    return len(b0) == 2 and b0.min() > 0 and t <= b0.sum()


def shrunk_alike(fit: Fit) -> bool:
    b0 = solve(gram(fit), fit.model.X.T @ fit.model.y)
    return close(fit.coef * (b0 @ b0), b0 * (b0 @ fit.coef))


def as_ridge(share: float, drop_zeros: bool) -> Callable[[Fit], bool]:
    def holds(fit: Fit) -> bool:
        on = fit.coef != 0 if drop_zeros else np.ones(len(fit.coef), dtype=bool)
        X, inverse = fit.model.X[:, on], np.linalg.pinv(np.diag(np.abs(fit.coef[on])))
        return not on.any() or close(solve(X.T @ X + share * fit.lam * inverse, X.T @ fit.model.y), fit.coef[on])

    return holds


def sandwich(fit: Fit) -> bool:
    X = fit.model.X[:, fit.active]
    M = inv(X.T @ X + fit.lam / 2 * np.diag(1 / np.abs(fit.coef[fit.active])))
    return not len(fit.active) or close((M @ X.T) @ (M @ X.T).T, M @ X.T @ X @ M)


def quadratic_form(constant: bool) -> Callable[[Fit], bool]:
    def holds(fit: Fit) -> bool:
        full = fit.model.solve(lam=0)
        return close(
            fit.loss + 1, (full.coef - fit.coef) @ gram(fit) @ (full.coef - fit.coef) + constant * full.loss + 1
        )

    return holds


def intercept_is_mean() -> Test:
    def holds(fit: Fit) -> bool:
        X, y = fit.model.X, fit.model.y
        return close(
            lasso(X - X.mean(axis=0), y).solve(t=fit.t).intercept + np.abs(y).max(), y.mean() + np.abs(y).max()
        )

    return always(holds)


def t_statistic(printed: Callable[[Array, Array, Array], Any], index: int = -1) -> Test:
    """printed(X, x_k, y) / sigma is the t statistic of x_k when it joins X, on the hospital data."""

    def test() -> Evidence:
        X, y = datasets.hospital()
        table = inference.summary(ols(X, y).solve())
        assert table.t is not None
        with np.errstate(all="ignore"):
            value = (
                np.ravel(printed(np.column_stack([np.ones(len(y)), X[:, :-1]]), np.asarray(X[:, -1]), y)) / table.sigma
            )
        holds = len(value) == 1 and close(abs(value[0]), abs(table.t[index]))
        gives = show(abs(value[0])) if len(value) == 1 else f"a vector of {len(value)} ratios 0/0, as X'(I - H) = 0"
        return Evidence(
            holds, f"for length in the hospital data it gives {gives}; least squares gives {show(abs(table.t[index]))}."
        )

    return test


def outside(X: Array, v: Array) -> Array:
    """(I - H) v"""
    return v - X @ closed_form.ols(X, v)


def t_exit(X: Array, x: Array, y: Array) -> float:
    Z = np.column_stack([X, x])
    return (inv(Z.T @ Z) @ Z.T @ y)[-1] / np.sqrt(inv(Z.T @ Z)[-1, -1])


def printed_as(compute: Callable[[], Any], printed: str) -> Test:
    """Each number equals the printed one, to its last digit."""

    def test() -> Evidence:
        cells = printed.split()
        texts = [
            f"{v:.2e}" if "e" in c else f"{v:.{len(c.partition('.')[2])}f}"
            for v, c in zip(np.ravel(compute()), cells, strict=True)
        ]
        return Evidence(texts == cells, f"computed {', '.join(texts)}.")

    return test


def table_2() -> Array:
    table = inference.summary(ols(*datasets.hospital()).solve())
    return np.array([table.estimate, table.se, table.t, table.p]).T


def hospital() -> Any:
    return lasso(*datasets.hospital(), standardize=True)


def hospital_turns() -> Evidence:
    path = hospital().path()
    peak, end = np.abs(path.coefs).max(axis=0), np.abs(path.coefs[-1])
    turning = [
        f"|{path.model.names[j]}| rises from {show(end[j])} to {show(peak[j])}" for j in np.flatnonzero(peak > end)
    ]
    return Evidence(not is_monotone(path), f"as t shrinks, {' and '.join(turning)}.")


def ridge_turns() -> Evidence:
    found = always(is_monotone, ridge, on="path")()
    return Evidence(not found.holds, found.words.replace("is a counter-example", "has such a path"))


def error_identity(name: str, shift: float = 0.0) -> Test:
    """An identity of section 8.1, on a population of four equally likely rows and noise +-2."""

    def test() -> Evidence:
        X, error, noise = (
            np.array([[2.0, 1], [-2, -1], [1, -1], [-1, 1]]) + shift,
            np.array([1.0, 2.0]),
            np.array([[2.0], [-2.0]]),
        )
        squared, PE = np.mean((X @ error) ** 2), np.mean((noise - X @ error) ** 2)
        left, right = {
            "unsquared": (PE, np.mean(X @ error) + 4),
            "squared": (PE, squared + 4),
            "linear": (squared, select.model_error(error, [0, 0], np.cov(X.T, bias=True))),
        }[name]
        return Evidence(
            close(left, right),
            f"on a four-point population with mean {shift:g}, the two sides are {show(left)} and {show(right)}.",
        )

    return test


def prediction_variance(fit: Fit) -> bool:
    X = fit.model.X
    return close(np.trace(X @ solve(gram(fit), X.T)) / len(X), X.shape[1] / len(X))


def smooth_kkt(fit: Fit) -> bool:
    gradient = 2 * fit.model.X.T @ (fit.fitted - fit.model.y)
    return close(gradient + fit.lam * np.sign(fit.coef) + fit.model.X.T @ fit.model.y, fit.model.X.T @ fit.model.y)


CLAIMS = [
    Claim(
        "1.1, prediction variance",
        "The fitted values have average variance p sigma^2 / n.",
        always(prediction_variance, ols),
    ),
    Claim(
        "1.1, shrinkage",
        "A bound t below t0 = sum b0_j shrinks the fit, and a larger one does not.",
        always(lambda fit: (fit.lam > 1e-9) == (fit.strength.value < fit.model.solve(lam=0).coef.sum() - 1e-9)),
        correction=(
            "t0 = sum |b0_j|.",
            always(lambda fit: (fit.lam > 1e-9) == (fit.strength.value < fit.model.solve(lam=0).t - 1e-10)),
        ),
    ),
    Claim(
        "2.2, the normal equations",
        "The least-squares fit is (X'X)^-1 X'y, for X of full column rank.",
        formula(lambda X, y, _: solve(X.T @ X, X.T @ y), ols),
    ),
    Claim(
        "2.3, quadratic forms",
        "z'Az = sum a_ii z_i^2 + 2 sum over i < j of a_ij z_i z_j, for symmetric A.",
        always(
            lambda f: close(
                f.coef @ gram(f) @ f.coef, gram(f).diagonal() @ f.coef**2 + 2 * f.coef @ np.triu(gram(f), 1) @ f.coef
            ),
            ols,
        ),
    ),
    Claim(
        "2.4, the determinant",
        "Replacing X'X by X'X + kI raises the eigenvalues and lowers the determinant.",
        always(lambda f: det(gram(f, f.lam)) <= det(gram(f)), ridge, form="lam"),
        correction=(
            "It raises both, and so lowers the determinant of the inverse.",
            always(
                lambda f: det(gram(f, f.lam)) >= det(gram(f)) and (eigvalsh(gram(f, f.lam)) >= eigvalsh(gram(f))).all(),
                ridge,
                form="lam",
            ),
        ),
    ),
    Claim(
        "2.4, ridge's formula",
        "(X'X + kI)^-1 X'y minimises RSS + k sum b^2.",
        formula(lambda X, y, k: solve(X.T @ X + k * np.eye(X.shape[1]), X.T @ y), ridge, form="lam"),
    ),
    Claim(
        "2.4, ridge's two forms",
        "The penalty form and the ball form are equivalent (lam = inf where t = 0).",
        always(lambda fit: close(fit.model.solve(lam=fit.lam).coef, fit.coef), ridge),
    ),
    Claim(
        "2.4, ridge's shrinkage",
        "The ridge fit is b0 / (1 + gamma), where gamma depends on lam or t.",
        always(shrunk_alike, ridge, form="lam"),
        condition=("X'X = cI; then gamma = lam / c.", of_b0(lambda b0, lam: b0 / (1 + lam), ridge, form="lam")),
    ),
    Claim("2.5, t_exit", "t_exit = {(X'X)^-1 X'y}_j / (sigma sqrt({(X'X)^-1}_jj)).", t_statistic(t_exit)),
    Claim(
        "2.5, t_enter",
        "t_enter = |X'(I - H) y / (sigma sqrt(X'(I - H) x_k))|.",
        t_statistic(lambda X, x, y: X.T @ outside(X, y) / np.sqrt(X.T @ outside(X, x))),
        correction=(
            "x_k' stands for X' in both places.",
            t_statistic(lambda X, x, y: x @ outside(X, y) / np.sqrt(x @ outside(X, x))),
        ),
    ),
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
        always(lambda fit: (fit.coef * (fit.model.X.T @ fit.model.y) >= -1e-20).all(), design="orthonormal"),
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
            assume=lambda X, y, t: t > 0 and np.abs(X.T @ y).min() > 1e-6,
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
    Claim(
        "7, Table 2",
        "The least-squares table of the hospital data.",
        printed_as(
            table_2,
            """
          2032.17803 942.06971 2.157 0.0520   0.05608 0.02036 2.755 0.0175   1.08837 0.15340 7.095 1.26e-05
          -5.00417 5.08070 -0.985 0.3441   -410.08088 178.07710 -2.303 0.0400""",
        ),
    ),
    Claim("7, Figure 4", "Not all of the hospital data's coefficients fall monotonically to zero.", hospital_turns),
    Claim("7, ridge paths", "Ridge paths need not be monotone either.", ridge_turns),
    Claim(
        "7, the choice of s",
        "GCV selects s = 0.8 (on a grid of 0.01).",
        printed_as(lambda: select.gcv(hospital(), s=np.arange(101) / 100).best, "0.80"),
    ),
    Claim(
        "7, Table 3",
        "The lasso's coefficients at s = 0.8.",
        printed_as(lambda: hospital().solve(s=0.8).coef, "0.05812114 0.93201364 0.00000000 -232.87973958"),
    ),
    Claim(
        "8.1, ME and PE",
        "With ME = E(fitted eta - eta), PE = ME + sigma^2.",
        error_identity("unsquared"),
        correction=("ME = E(fitted eta - eta)^2, as the report's own proof has it.", error_identity("squared")),
    ),
    Claim(
        "8.1, ME of a linear model",
        "ME = (b - beta)' V (b - beta), with V the covariance of X.",
        error_identity("linear", 1.0),
        condition=("X has mean zero.", error_identity("linear")),
    ),
]
