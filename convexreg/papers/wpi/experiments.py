"""Sections 7 and 8: the hospital data, and the errors that a simulation measures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg import datasets, inference, select
from convexreg.inputs import Array
from convexreg.model.catalogue import lasso, ols, ridge
from convexreg.papers.claims import Claim, Evidence, Test, always, close, is_monotone, show


def formatted_like(value: float, cell: str) -> str:
    if "e" in cell:
        return f"{value:.2e}"
    _, _, decimals = cell.partition(".")
    return f"{value:.{len(decimals)}f}"


def printed_as(compute: Callable[[], Any], printed: str) -> Test:
    """Each number equals the printed one, to its last digit."""

    def test() -> Evidence:
        cells = printed.split()
        texts = [formatted_like(value, cell) for value, cell in zip(np.ravel(compute()), cells, strict=True)]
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
        X = np.array([[2.0, 1], [-2, -1], [1, -1], [-1, 1]]) + shift
        error = np.array([1.0, 2.0])  # b - beta
        noise = np.array([[2.0], [-2.0]])
        ME = np.mean((X @ error) ** 2)
        PE = np.mean((noise - X @ error) ** 2)
        left, right = {
            "unsquared": (PE, np.mean(X @ error) + noise.var()),
            "squared": (PE, ME + noise.var()),
            "linear": (ME, select.model_error(error, [0, 0], np.cov(X.T, bias=True))),
        }[name]
        words = f"on a four-point population with mean {shift:g}, the two sides are {show(left)} and {show(right)}."
        return Evidence(close(left, right), words)

    return test


CLAIMS = [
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
