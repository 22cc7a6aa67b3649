"""The claims of H. Xia, "The Optimal Estimation of Lasso" (2015), in its order. All take X'X = I."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from convexreg import closed_form, datasets, exact
from convexreg.inputs import Array
from convexreg.model.catalogue import lasso, ridge
from convexreg.model.fit import Fit
from convexreg.papers.claims import (
    APART,
    ATOL,
    MARGIN,
    Claim,
    Evidence,
    Test,
    always,
    b0_of,
    close,
    leaves_singly,
    of_b0,
    show,
    unit_gram,
)


def orthonormal(predicate: Callable[[Any], Any], assume: Any = None, **options: Any) -> Test:
    """The predicate holds where X'X = I and assume(b0, t) does."""
    given = assume and (lambda X, y, t: assume(X.T @ y, t))
    return always(predicate, design="orthonormal", assume=given, **options)


def binding(b0: Array, t: float) -> bool:
    return t <= np.abs(b0).sum()


def distinct(b0: Array, t: float) -> bool:
    """The sizes |b0_j| differ from each other and from zero."""
    return np.diff(np.sort(np.abs(b0)), prepend=0).min() > APART


def rising(b0: Array, t: float) -> bool:
    return len(b0) > 2 and np.diff(b0, prepend=0).min() > APART


def lemma_1(b0: Array, t: float) -> Array:
    """Equation (8), at the first j that meets condition (6)."""
    for j in range(len(b0)):
        gamma = (b0[j:].sum() - t) / (len(b0) - j)
        if b0[j] - gamma >= -ATOL * b0[-1]:
            break
    return np.append(np.zeros(j), b0[j:] - gamma)


def knot(b0: Array, j: int) -> float:
    """The t at which b_j reaches zero."""
    return b0[j:].sum() - (len(b0) - j) * b0[j]


def inference_1(reverse: bool) -> Test:
    """Just the coefficients from j on are non-zero, for the t that the two inequalities allow."""

    def holds(fit: Fit) -> bool:
        b0, t = b0_of(fit), fit.strength.value
        exceeds = [t > knot(b0, j) + MARGIN * t for j in range(len(b0))]
        allowed = [j for j in range(1, len(b0)) if exceeds[j] and exceeds[j - 1] != reverse]
        return all(close(fit.coef[:j], 0 * b0[:j]) and fit.coef[j] > 0 for j in allowed)

    return orthonormal(holds, rising)


def some_zero(path: Any) -> bool:
    """Some coefficient is zero while another is not."""
    return bool((path.coefs.any(axis=1) & ~path.coefs.all(axis=1)).any())


def worked_example() -> Evidence:
    model = lasso(np.eye(4), [0.5, 1, 5, 6], intercept=False)
    pieces: dict[tuple[float, float], Callable[[Fraction], list[Any]]] = {
        (10.5, 12.5): lambda t: [t / 4 + Fraction(c) for c in (-2.625, -2.125, 1.875, 2.875)],
        (9, 10.5): lambda t: [0, t / 3 - 3, t / 3 + 1, t / 3 + 2],
        (1, 9): lambda t: [0, 0, (t - 1) / 2, (t + 1) / 2],
        (0, 1): lambda t: [0, 0, 0, t],
    }
    # The path is straight between knots, so the ends of each piece decide it.
    holds = all(exact.verify(model, piece(Fraction(t)), t=t) for ends, piece in pieces.items() for t in ends)
    ts = model.path().ts[-2:0:-1]
    return Evidence(
        holds and close(ts, [10.5, 9, 1]),
        f"the knots are t = {show(ts)}, and both ends of each piece are optimal in exact arithmetic.",
    )


def one_at_a_time() -> Evidence:
    ties = orthonormal(leaves_singly, on="path")()
    path = lasso(*datasets.diabetes(), standardize=True).path()
    returning = [word[1:] for event in path.events() for word in event.split() if word[0] == "-"]
    return Evidence(
        ties.holds and not returning,
        f"{ties.words} There ties leave together. On the diabetes data, {', '.join(returning)} leaves and returns.",
    )


CLAIMS = [
    Claim(
        "2, standardising",
        "Columns with sum x^2 / N = 1 can have X'X = I.",
        unit_gram(False),
        correction=("They give X'X = N I at best.", unit_gram(True)),
    ),
    Claim(
        "2, equation (3)",
        "The lasso is a soft threshold, with gamma set by sum b_j = t.",
        orthonormal(lambda fit: close(fit.coef.sum(), fit.strength.value), binding),
        correction=(
            "gamma is set by sum |b_j| = t, and is 0 if the ball is slack.",
            of_b0(closed_form.orthonormal_lasso),
        ),
    ),
    Claim(
        "2, ridge's bound",
        "The ridge fit under sum b^2 <= t is b0 when t >= |b0|.",
        of_b0(lambda b0, t: b0, ridge, lambda b0, t: t >= np.linalg.norm(b0)),
        correction=("It is b0 when t >= |b0|^2.", of_b0(lambda b0, t: b0, ridge, lambda b0, t: t >= b0 @ b0)),
    ),
    Claim(
        "2, equation (4)",
        "The ridge fit is b0 / (1 + t) when t < |b0|.",
        of_b0(lambda b0, t: b0 / (1 + t), ridge, lambda b0, t: 0 < t < np.linalg.norm(b0)),
        correction=("It is sqrt(t) b0 / |b0| when t < |b0|^2.", of_b0(closed_form.orthonormal_ridge, ridge)),
    ),
    Claim(
        "2, the criterion",
        "The RSS equals (b - b0)'(b - b0).",
        orthonormal(lambda fit: close(fit.loss + 1, np.sum((fit.coef - b0_of(fit)) ** 2) + 1)),
        correction=(
            "Add the constant |y - X b0|^2.",
            orthonormal(
                lambda fit: close(fit.loss + 1, np.sum((fit.coef - b0_of(fit)) ** 2) + fit.model.solve(lam=0).loss + 1)
            ),
        ),
    ),
    Claim(
        "3, Lemma 1",
        "For 0 < b0_1 < ... < b0_p and j as in (6), the solution is (8).",
        of_b0(lemma_1, assume=rising),
        condition=(
            "t <= sum b0_j, so that the ball binds.",
            of_b0(lemma_1, assume=lambda b0, t: rising(b0, t) and binding(b0, t)),
        ),
    ),
    Claim(
        "3, Theorem 1",
        "If no b0_j is zero, the lasso sets some coefficients to zero (for some t > 0).",
        orthonormal(some_zero, lambda b0, t: len(b0) > 1 and np.abs(b0).min() > APART, on="path"),
        condition=(
            "The |b0_j| are not all equal, as the proof concedes for p = 2.",
            orthonormal(some_zero, lambda b0, t: np.ptp(np.abs(b0)) > APART, on="path"),
        ),
    ),
    Claim(
        "3, Theorem 1 at p = 2",
        "For t <= |b0_2| - |b0_1|, the first coefficient is zero.",
        orthonormal(
            lambda fit: abs(fit.coef[0]) <= ATOL * abs(b0_of(fit)[1]),
            lambda b0, t: len(b0) == 2 and t <= abs(b0[1]) - abs(b0[0]),
        ),
    ),
    Claim(
        "3, Inference 1",
        "b_1 to b_(j-1) are the zeros when t > T_j and t >= T_(j-1), where T_j = b0_j + ... + b0_p - (p - j + 1) b0_j.",
        inference_1(False),
        correction=("The second inequality is reversed: T_j < t <= T_(j-1).", inference_1(True)),
    ),
    Claim(
        "3, the optimal estimations",
        "A coefficient reaches zero at each t = T_j.",
        orthonormal(
            lambda path: close(path.ts[:-1], [knot(b0_of(path), j) for j in range(path.coefs.shape[1])][::-1]),
            rising,
            on="path",
        ),
    ),
    Claim(
        "3, the worked example",
        "For b0 = (0.5, 1, 5, 6), the four pieces and the knots t = 10.5, 9 and 1.",
        worked_example,
    ),
    Claim(
        "4, dimension reduction",
        "As t shrinks, the variables leave one at a time.",
        one_at_a_time,
        condition=("X'X = I, and the |b0_j| are distinct.", orthonormal(leaves_singly, distinct, on="path")),
    ),
]
