"""How a paper's claim is written down and put to the test."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexreg import exact
from convexreg.inputs import Array
from convexreg.model import catalogue as methods
from convexreg.verify.falsify.search import Falsification, falsify, falsify_claim

TRIALS = 200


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
    return bool(np.abs(np.subtract(a, b)).max() <= 1e-8 * (np.abs(a).max() + np.abs(b).max()) + 1e-12)


def _evidence(search: Falsification, strength: bool = True) -> Evidence:
    if (found := search.counterexample) is None:
        # Rounding can tip a trial in or out of a hypothesis, so the count is given to one digit.
        count = int(str(search.trials)[0].ljust(len(str(search.trials)), "0"))
        return Evidence(count > 0, f"no counter-example in {'at least ' * (count < TRIALS)}{count} trials.")
    X = "I" if np.array_equal(found.X, np.eye(len(found.y))) else show(found.X)
    words = f"X = {X}, y = {show(found.y)}" + f", {found.form} = {show(found.value)}" * strength
    if found.claimed is not None:
        words += f" gives {show(found.claimed)}, but the solution is {show(found.correct)}"
    return Evidence(
        False,
        words
        + (
            "; confirmed in exact arithmetic."
            if found.proved
            else f". {found.error}"
            if found.error
            else " is a counter-example."
        ),
    )


def formula(function: Callable[..., Any], method: Any = methods.lasso, **options: Any) -> Test:
    """function(X, y, value) is the solution."""
    return lambda: _evidence(falsify(function, method, trials=TRIALS, **options), method is not methods.ols)


def of_b0(
    function: Callable[[Array, float], Any], method: Any = methods.lasso, assume: Any = None, **options: Any
) -> Test:
    """function(b0, value) is the solution where X'X = I, and assume(b0, value) holds."""
    given = assume and (lambda X, y, value: assume(X.T @ y, value))
    return formula(lambda X, y, value: function(X.T @ y, value), method, design="orthonormal", assume=given, **options)


def always(predicate: Callable[[Any], Any], method: Any = methods.lasso, **options: Any) -> Test:
    """The predicate holds for every fit or, with on="path", every path."""
    strength = method is not methods.ols and options.get("on") != "path"
    return lambda: _evidence(falsify_claim(predicate, method, trials=TRIALS, **options), strength)


def at(function: Callable[[Array, float], Any], b0: list[float], t: float, then: Test) -> Test:
    """A lasso formula at one telling point, and if it passes there, the search `then`."""

    def test() -> Evidence:
        model, claimed = (methods.lasso(np.eye(len(b0)), b0, intercept=False), function(np.array(b0, dtype=float), t))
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


def standardised(X: Array) -> Array:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def unit_gram(n_times: bool) -> Test:
    """Uncorrelated columns, standardised as both papers do it, have X'X = I (or n I)."""

    def test() -> Evidence:
        X = standardised(np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]]))
        return Evidence(
            close(X.T @ X, np.eye(2) * len(X) ** n_times), f"for n = 4 rows (+-1, +-1), X'X = {show(X.T @ X)}."
        )

    return test


def leaves_singly(path: Any) -> bool:
    return bool((np.abs(np.diff(np.count_nonzero(path.coefs, axis=1))) <= 1).all())


def is_monotone(path: Any) -> bool:
    return bool((np.diff(np.abs(path.coefs), axis=0) >= -1e-9 * np.abs(path.coefs).max()).all())
