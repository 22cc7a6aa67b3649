"""Several named penalties, each with its own lam or t, as one problem.

Those with a lam are added up into one penalty at lam = 1. Those with a t become its last constraints.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.problem.declaration import summed
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED, Strength

Strengths = dict[str, Strength]
Grids = dict[str, tuple[bool, Array]]  # name -> (whether it is a ball, its values)
POINTS = 8  # of each default grid: cross-validation tries every combination
LEAST_RADIUS = -1e300  # a penalty may be negative


def by_name(problem: Problem, **given: Any) -> dict[str, tuple[bool, Any]]:
    """name -> (whether it is a ball, what was given for it), from two dicts: of lams, and then of radii."""
    names, (first, second) = list(problem.stated.several or ()), given
    rule = f"{first}= and {second}= must be dicts that between them name each of {', '.join(map(repr, names))} once"
    if not all(values is None or hasattr(values, "items") for values in given.values()):
        raise InputError(f"This model has several penalties, so {rule}.")
    found = [(name, (key == second, v)) for key in given if given[key] is not None for name, v in given[key].items()]
    if len(found) != len(names) or set(dict(found)) != set(names):
        raise InputError(f"{rule}; they name {', '.join(repr(name) for name, _ in found) or 'none'}.")
    return {name: dict(found)[name] for name in names}


def strengths(problem: Problem, lam: Any, t: Any) -> Strengths:
    return {
        name: Strength(ball, inputs.scalar(value, f"{'t' if ball else 'lam'}[{name!r}]", LEAST_RADIUS if ball else 0.0))
        for name, (ball, value) in by_name(problem, lam=lam, t=t).items()
    }


def grids(problem: Problem, lams: Any, ts: Any, s: Any) -> Grids:
    if s is not None:
        raise InputError("With several penalties, give each a lams= or a ts=.")
    found = {}
    for name, (ball, given) in by_name(problem, lams=lams, ts=ts).items():
        found[name] = ball, np.atleast_1d(inputs.floats(given, f"The grid for {name!r}"))
        if found[name][1].ndim != 1 or not found[name][1].size:
            raise InputError(f"The grid for {name!r} must be a list of one or more numbers.")
    return found


def thinned(lams: Array) -> Array:
    """A default grid, cut down to be one of several."""
    return lams[np.linspace(0, len(lams) - 1, POINTS).round().astype(int)]


def keywords(grids: Grids, values: Iterable[float]) -> dict[str, Any]:
    """`lam=` and `t=`, for one value of each grid."""
    found: dict[str, Any] = {"lam": {}, "t": {}}
    for (name, (ball, _)), value in zip(grids.items(), values, strict=True):
        found["t" if ball else "lam"][name] = float(value)
    return found


def balls(at: Strengths) -> dict[str, float]:
    """The radii that can bind. An infinite lam holds its penalty at 0."""
    return {name: value if ball else 0.0 for name, (ball, value) in at.items() if ball != (value == math.inf)}


def as_one(problem: Problem, at: Strengths) -> tuple[Problem, Strength]:
    parts = problem.stated.several
    assert parts is not None
    for name, (ball, value) in at.items():
        if not ball and value == math.inf and not parts[name].value.trees[0].is_nonneg():
            raise InputError(f"The penalty {name!r} may be negative, so give it a t in place of an infinite lam.")
    lams = [0.0 if ball or value == math.inf else value for ball, value in at.values()]
    factors = lams if any(lams) else [1.0] * len(lams)  # of the unpenalised fits, one with the least sum is taken
    weighted, bounded = list(zip(factors, parts.values(), strict=True)), balls(at)
    penalty = summed(_function(problem), weighted, [(t, parts[name]) for name, t in bounded.items()])
    return problem.restated(problem.stated.with_penalty(penalty)), Strength(False, 1.0) if any(lams) else UNPENALISED


def alone(problem: Problem, name: str, others: Mapping[str, float] | None = None) -> Problem:
    """With that penalty only, and perhaps the `others` held in balls of their radii."""
    parts = problem.stated.several
    assert parts is not None
    bounded = [(t, parts[other]) for other, t in (others or {}).items()]
    penalty = summed(parts[name].value.function, [(1.0, parts[name])], bounded)
    return problem.restated(problem.stated.with_penalty(penalty))


def _function(problem: Problem) -> Any:
    return problem.stated.penalty and problem.stated.penalty.function
