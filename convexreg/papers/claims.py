"""How a paper's claim is written down and put to the test."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexreg import exact
from convexreg.inputs import Array
from convexreg.model.catalogue import lasso, ols
from convexreg.model.fit import Fit
from convexreg.verify.falsify.search import Falsification, falsify, falsify_claim

TRIALS = 200
RTOL = 1e-8  # the papers' formulas invert X'X, which costs up to half the digits
ATOL = 1e-12  # rounding, where both sides should be zero; the search's data are of order 1
MARGIN = 1e-9  # a strict inequality must hold by this much, or rounding could decide it
APART = 1e-6  # numbers that a hypothesis calls distinct differ by this much, far more than MARGIN


class Evidence(NamedTuple):
    holds: bool
    words: str


Test = Callable[[], Evidence]


class Claim(NamedTuple):
    """If `test` fails, the claim may still hold under a `condition`, or after a `correction`."""

    where: str
    text: str
    test: Test
    condition: tuple[str, Test] | None = None
    correction: tuple[str, Test] | None = None


def show(values: Any) -> str:
    if np.ndim(values):
        return f"({', '.join(map(show, values))})"
    return f"{round(float(values), 9) + 0.0:.6g}"


def close(a: Any, b: Any) -> bool:
    size = np.abs(a).max() + np.abs(b).max()
    return bool(np.abs(np.subtract(a, b)).max() <= RTOL * size + ATOL)


def _evidence(search: Falsification, has_strength: bool = True) -> Evidence:
    if (found := search.counterexample) is None:
        # Rounding can tip a trial in or out of a hypothesis, so the count is given to one digit.
        unit = 10 ** (len(str(search.trials)) - 1)
        count = search.trials // unit * unit
        amount = f"at least {count}" if count < TRIALS else count
        return Evidence(count > 0, f"no counter-example in {amount} trials.")
    X = "I" if np.array_equal(found.X, np.eye(len(found.y))) else show(found.X)
    words = f"X = {X}, y = {show(found.y)}"
    if has_strength:
        words += f", {found.form} = {show(found.value)}"
    if found.claimed is not None:
        words += f" gives {show(found.claimed)}, but the solution is {show(found.correct)}"
    if found.proved:
        return Evidence(False, f"{words}; confirmed in exact arithmetic.")
    if found.error:
        return Evidence(False, f"{words}. {found.error}")
    return Evidence(False, f"{words} is a counter-example.")


def formula(function: Callable[..., Any], method: Any = lasso, **options: Any) -> Test:
    """function(X, y, value) is the solution."""
    return lambda: _evidence(falsify(function, method, trials=TRIALS, **options), method is not ols)


def of_b0(function: Callable[[Array, float], Any], method: Any = lasso, assume: Any = None, **options: Any) -> Test:
    """function(b0, value) is the solution where X'X = I, and assume(b0, value) holds."""
    given = assume and (lambda X, y, value: assume(X.T @ y, value))
    return formula(lambda X, y, value: function(X.T @ y, value), method, design="orthonormal", assume=given, **options)


def always(predicate: Callable[[Any], Any], method: Any = lasso, **options: Any) -> Test:
    """The predicate holds for every fit or, with on="path", every path."""
    strength = method is not ols and options.get("on") != "path"
    return lambda: _evidence(falsify_claim(predicate, method, trials=TRIALS, **options), strength)


def at(function: Callable[[Array, float], Any], b0: list[float], t: float, then: Test) -> Test:
    """A lasso formula at one telling point, and if it passes there, the search `then`."""

    def test() -> Evidence:
        model = lasso(np.eye(len(b0)), b0, intercept=False)
        claimed = function(np.array(b0, dtype=float), t)
        if proof := exact.verify(model, claimed, t=t):
            return then()
        return Evidence(
            False,
            (
                f"b0 = {show(b0)}, t = {t:g} gives {show(claimed)}, of norm {show(np.abs(claimed).sum())}, "
                f"but the solution is {show(exact.solve(model, t=t).coef)}: "
                f"{proof.condition} fails in exact arithmetic. By search: {then().words}"
            ),
        )

    return test


def gram(fit: Fit, k: float = 0.0) -> Array:
    """X'X + kI"""
    return fit.model.X.T @ fit.model.X + k * np.eye(len(fit.coef))


def b0_of(subject: Any) -> Array:
    """X'y for a fit or a path: the least-squares fit where X'X = I."""
    return subject.model.X.T @ subject.model.y


def standardised(X: Array) -> Array:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def unit_gram(n_times: bool) -> Test:
    """Uncorrelated columns, standardised as both papers do it, have X'X = I (or n I)."""

    def test() -> Evidence:
        X = standardised(np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]]))
        claimed = len(X) * np.eye(2) if n_times else np.eye(2)
        return Evidence(close(X.T @ X, claimed), f"for n = 4 rows (+-1, +-1), X'X = {show(X.T @ X)}.")

    return test


def leaves_singly(path: Any) -> bool:
    return bool((np.abs(np.diff(np.count_nonzero(path.coefs, axis=1))) <= 1).all())


def is_monotone(path: Any) -> bool:
    return bool((np.diff(np.abs(path.coefs), axis=0) >= -MARGIN * np.abs(path.coefs).max()).all())
