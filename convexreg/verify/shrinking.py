"""Make a failing problem smaller and rounder, for as long as it still fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from convexreg.verify.cases import Case

ROUND_NUMBERS = (0, 1, -1, 2, -2, 3, 0.5)
MINUS_SIGN = 0.001  # its cost: just enough to prefer 1 to -1


def shrink(case: Case, fails: Callable[[Case], bool], budget: int) -> Case:
    """Take the first simpler case that still fails, and start again, within `budget` calls of `fails`."""
    candidates = _simpler_cases(case)
    for _ in range(budget):
        candidate = next(candidates, None)
        if candidate is None:
            break
        if fails(candidate):
            case = candidate
            candidates = _simpler_cases(case)
    return case


def _simpler_cases(case: Case) -> Iterator[Case]:
    """The boldest steps come first."""
    yield from _smaller(case)
    yield from _rounder_design(case)
    yield from _one_rounder_number(case)


def _smaller(case: Case) -> Iterator[Case]:
    X, y, value = case
    n, p = X.shape
    if p > 1:
        for j in range(p):
            yield Case(np.delete(X, j, axis=1), y, value)
    if n > 1:
        for i in range(n):
            yield Case(np.delete(X, i, axis=0), np.delete(y, i), value)


def _rounder_design(case: Case) -> Iterator[Case]:
    X, y, value = case
    n, p = X.shape
    if n >= p and not np.array_equal(X, np.eye(p)):  # the identity, with the same least-squares fit
        yield Case(np.eye(p), np.linalg.lstsq(X, y, rcond=None)[0], value)
    for decimals in (0, 1, 2):
        rounded = np.round(X, decimals) + 0.0
        if (rounded != X).any():
            yield Case(rounded, y, value)


def _one_rounder_number(case: Case) -> Iterator[Case]:
    X, y, value = case
    for number in _rounder_than(value):
        if number >= 0:
            yield Case(X, y, number)
    for changed in _with_one_rounder_entry(y):
        yield Case(X, changed, value)
    for changed in _with_one_rounder_entry(X):
        yield Case(changed, y, value)


def _with_one_rounder_entry(array: np.ndarray) -> Iterator[np.ndarray]:
    for index in np.ndindex(array.shape):
        for number in _rounder_than(float(array[index])):
            changed = array.copy()
            changed[index] = number
            yield changed


def _rounder_than(value: float) -> list[float]:
    """Numbers to try in place of this one, roundest first."""
    to_few_digits = [float(f"{value:.{digits}g}") for digits in (1, 2, 3)]
    options = [*ROUND_NUMBERS, round(value), round(2 * value) / 2, *to_few_digits]
    rounder = {float(option) for option in options if _cost(option) < _cost(value)}
    return sorted(rounder, key=lambda option: (_cost(option), option))


def _cost(value: float) -> float:
    """The number of characters, with ties broken by size and then by sign."""
    size = abs(value)
    return len(f"{size:.15g}") + size / (1 + size) + MINUS_SIGN * (value < 0)
