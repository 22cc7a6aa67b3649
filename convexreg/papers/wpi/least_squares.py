"""Sections 1 to 2.5: least squares, ridge and stepwise selection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import det, eigvalsh, inv, solve

from convexreg import closed_form, datasets, inference
from convexreg.inputs import Array
from convexreg.model.catalogue import ols, ridge
from convexreg.model.fit import Fit
from convexreg.papers.claims import MARGIN, Claim, Evidence, Test, always, close, formula, gram, of_b0, show

RADIUS_MARGIN = MARGIN / 10  # t is known better than lam, which moves several times as far


def prediction_variance(fit: Fit) -> bool:
    X = fit.model.X
    return close(np.trace(X @ solve(gram(fit), X.T)) / len(X), X.shape[1] / len(X))


def shrinks_below(t0: Callable[[Fit], float]) -> Test:
    """The multiplier is positive just where t < t0(the unpenalised fit)."""

    def holds(fit: Fit) -> bool:
        full = fit.model.solve(lam=0)
        return (fit.lam > MARGIN) == (fit.strength.value < t0(full) - RADIUS_MARGIN)

    return always(holds)


def expands_by_entries(fit: Fit) -> bool:
    z, A = fit.coef, gram(fit)
    return close(z @ A @ z, A.diagonal() @ z**2 + 2 * z @ np.triu(A, 1) @ z)


def raises_both(fit: Fit) -> bool:
    """Adding lam I raises the determinant and each eigenvalue."""
    before, after = gram(fit), gram(fit, fit.lam)
    return bool(det(after) >= det(before) and (eigvalsh(after) >= eigvalsh(before)).all())


def shrunk_alike(fit: Fit) -> bool:
    b0 = solve(gram(fit), fit.model.X.T @ fit.model.y)
    return close(fit.coef * (b0 @ b0), b0 * (b0 @ fit.coef))


def t_statistic(printed: Callable[[Array, Array, Array], Any]) -> Test:
    """printed(X, x_k, y) / sigma is the t statistic of x_k when it joins X, on the hospital data."""

    def test() -> Evidence:
        X, y = datasets.hospital()
        table = inference.summary(ols(X, y).solve())
        assert table.t is not None
        expected = abs(table.t[-1])
        others = np.column_stack([np.ones(len(y)), X[:, :-1]])
        with np.errstate(all="ignore"):
            value = np.abs(np.ravel(printed(others, np.asarray(X[:, -1]), y))) / table.sigma
        if len(value) == 1:
            holds, gives = close(value[0], expected), show(value[0])
        else:
            holds, gives = False, f"a vector of {len(value)} ratios 0/0, as X'(I - H) = 0"
        words = f"for length in the hospital data it gives {gives}; least squares gives {show(expected)}."
        return Evidence(holds, words)

    return test


def outside(X: Array, v: Array) -> Array:
    """(I - H) v"""
    return v - X @ closed_form.ols(X, v)


def t_exit(X: Array, x: Array, y: Array) -> float:
    Z = np.column_stack([X, x])
    return (inv(Z.T @ Z) @ Z.T @ y)[-1] / np.sqrt(inv(Z.T @ Z)[-1, -1])


CLAIMS = [
    Claim(
        "1.1, prediction variance",
        "The fitted values have average variance p sigma^2 / n.",
        always(prediction_variance, ols),
    ),
    Claim(
        "1.1, shrinkage",
        "A bound t below t0 = sum b0_j shrinks the fit, and a larger one does not.",
        shrinks_below(lambda full: full.coef.sum()),
        correction=("t0 = sum |b0_j|.", shrinks_below(lambda full: full.t)),
    ),
    Claim(
        "2.2, the normal equations",
        "The least-squares fit is (X'X)^-1 X'y, for X of full column rank.",
        formula(lambda X, y, _: solve(X.T @ X, X.T @ y), ols),
    ),
    Claim(
        "2.3, quadratic forms",
        "z'Az = sum a_ii z_i^2 + 2 sum over i < j of a_ij z_i z_j, for symmetric A.",
        always(expands_by_entries, ols),
    ),
    Claim(
        "2.4, the determinant",
        "Replacing X'X by X'X + kI raises the eigenvalues and lowers the determinant.",
        always(lambda fit: det(gram(fit, fit.lam)) <= det(gram(fit)), ridge, form="lam"),
        correction=(
            "It raises both, and so lowers the determinant of the inverse.",
            always(raises_both, ridge, form="lam"),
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
]
