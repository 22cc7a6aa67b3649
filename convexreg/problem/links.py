"""What a loss's tree says about eta: where it bends, and which link it has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from scipy.special import expit

from convexreg.inputs import Array
from convexreg.rounding import ROUNDING
from convexreg.terms.coupled import LogSumExp
from convexreg.terms.recognise import recognise
from convexreg.terms.smooth import Exponential, Logistic
from convexreg.terms.sums import Sum
from convexreg.trees.affine import Affine, affine, affine_parts, summands

MEANS: dict[type, Callable[[Any], Any]] = {Logistic: expit, Exponential: np.exp}


def bends(loss: Any, eta: Array) -> Array:
    """The multiples of the direction `eta` at which the affine arguments of the loss's atoms are zero."""
    found, n = [np.zeros(0)], len(eta)
    for _, atom in summands(loss, n)[0]:
        for part in affine_parts(atom):
            A, b = affine(part, n)
            slopes = A @ eta
            found.append(-b[slopes != 0] / slopes[slopes != 0])
    places = np.concatenate(found)
    return places if len(places) else np.zeros(1)


def inverse_link(loss: Any, y: Array) -> Callable[[Array], Array] | None:
    """The identity for a function of y - eta, or `mean` where the gradient is w (mean(eta) - y) for some w."""
    if all(_is_residual(affine(part, len(y)), y) for part in affine_parts(loss)):
        return np.asarray
    terms = recognise(loss, loss.variables()[0])
    if not terms.has_curvature or len(terms.others) != 1 or terms.separable.l2.any():
        return None
    term = terms.composites[-1]
    A, b = term.argument.matrix(len(y)), term.argument.b
    mean = MEANS.get(type(term.function))
    unit_slopes = (np.abs(A.data) if mean is expit else A.data) == 1
    if mean is None or np.any(b) or not np.array_equal(A.indices, np.arange(len(y))) or not unit_slopes.all():
        return None
    y = np.maximum(y, 0) if mean is expit and np.isin(y, (-1, 1)).all() else y
    # The curvature is that of the link, so the gradients agree everywhere if they do at 0.
    gradient, weights = terms.derivatives(np.zeros(len(y)))[0], term.function.weights
    agree = np.abs(gradient - weights * (mean(0.0) - y)) <= ROUNDING * weights * (1 + np.abs(y))
    return mean if agree.all() else None


def is_multinomial(loss: Sum, tasks: int) -> bool:
    """Whether it is a log-sum-exp of each row of eta, less a mix of that row's entries."""
    if not loss.is_coupled or not loss.is_bounded_below or not isinstance(h := loss.composites[-1].function, LogSumExp):
        return False
    A = loss.composites[-1].argument.matrix(loss.size)
    return bool((h.sizes == tasks).all() and (A.data == 1).all() and np.array_equal(A.indices, np.arange(loss.size)))


def softmax(eta: Array) -> Array:
    return scipy.special.softmax(eta, axis=-1)


def _is_residual(part: Affine, y: Array) -> bool:
    """Whether each run of len(y) entries is  a_i (eta_i - y_i + k),  with one k and with a of one sign."""
    A, b = part
    slopes = A @ np.ones(len(y))
    if not (moving := slopes != 0).any():
        return bool((np.abs(A @ y + b) <= ROUNDING * (np.abs(b) + abs(A) @ np.abs(y)))[np.diff(A.indptr) > 0].all())
    shifts = (A @ y + b)[moving] / slopes[moving]
    breaks = np.diff(np.sort(shifts)) > ROUNDING * (np.abs(y).max() + np.abs(shifts).max())
    runs = -(-len(shifts) // len(y))
    return bool(breaks.sum() < runs and (runs > 1 or np.ptp(np.sign(slopes[moving])) == 0))
