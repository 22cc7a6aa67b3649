"""Compiled steps on  x'Gx / 2 - c'x + lam P(x).  Whatever moves x keeps G_x = G x true."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg.inputs import EPS, Array
from convexreg.routes.jit import by_class, compiled, entry, index
from convexreg.routes.proximal.maps import add_curvature_times, face, prox, stop_at_kinks, to_first_kink, value

RELAX = 0.9  # each step tries a lower curvature than the last needed, so that steps grow where they can
ON_THE_FACE, PAST_KINKS, AT_A_KINK, STAYED = range(4)  # where a Newton step ends
HALVINGS = 4  # a Newton step that must be cut more than this is on the wrong face
NOISE = 16 * EPS  # of its terms: a change in the objective that may be rounding
AT_ROUNDING = 8 * EPS  # a violation that no step can lower


@compiled
def product(G: Any, x: Array) -> Array:
    total = np.zeros(len(x))
    add_product(G, x, total)
    return total


@entry
def add_product(G: Any, x: Array, total: Array) -> None:
    """total += G x, reading only the columns that x uses."""
    for row in G.A:
        inner = 0.0
        for j in range(len(x)):
            inner += row[j] * x[j]
        for j in range(len(x)):
            total[j] += inner * row[j]
    add_product_of_loss(G, x, total)


@by_class
def add_product_of_loss(G: Any, x: Array, total: Array) -> None:
    if len(G.gram):
        add_rows(G.gram, x, total)
        return
    fit, mean = np.zeros(len(G.weights)), 0.0
    add_rows(G.dense, x, fit)
    for j in range(len(G.starts) - 1):
        if x[j] != 0:
            for at in range(index(G.starts[j]), index(G.starts[j + 1])):
                fit[index(G.rows[at])] += G.values[at] * x[j]
    for i in range(len(fit)):
        fit[i] *= G.weights[i]
    for j in range(len(x)):
        mean += G.means[j] * x[j]
    for j in range(len(x)):
        inner = -G.total * mean * G.means[j]
        if len(G.dense):
            for i in range(len(fit)):
                inner += G.dense[j, i] * fit[i]
        else:
            for at in range(index(G.starts[j]), index(G.starts[j + 1])):
                inner += G.values[at] * fit[index(G.rows[at])]
        total[j] += inner


@compiled
def add_rows(matrix: Array, x: Array, total: Array) -> None:
    """total += x'matrix"""
    for i in range(len(matrix)):
        if x[i] != 0:
            weight, row = x[i], matrix[i]
            for j in range(len(total)):
                total[j] += weight * row[j]


@compiled
def _step(c: Array, x: Array, G_x: Array, lam: float, P: Any, L: float, stepped: Array) -> None:
    """stepped = prox(x - gradient / L)"""
    for j in range(len(x)):
        stepped[j] = x[j] - (G_x[j] - c[j] + 2 * lam * P.l2[j] * x[j]) / L
    prox(P, stepped, lam / L)


@compiled
def _violation(G: Any, c: Array, x: Array, stepped: Array, L: float) -> float:
    """The largest  L |stepped - x|,  which is 0 at a minimum, over the terms of the gradient."""
    fit, worst = 0.0, 0.0
    for j in range(len(x)):
        fit += (G.lengths[j] * x[j]) ** 2
    for j in range(len(x)):
        miss, terms = L * abs(stepped[j] - x[j]), abs(c[j]) + G.lengths[j] * math.sqrt(fit) + L * abs(x[j])
        if miss > worst * terms:
            worst = miss / terms
    return worst


@compiled
def _curvature(x: Array, G_x: Array, stepped: Array, G_stepped: Array, lam: float, P: Any) -> float:
    """Of the smooth part, from x to `stepped`; NaN where the step is too short to show it."""
    bend, length, rounding = 0.0, 0.0, 0.0
    for j in range(len(x)):
        move = stepped[j] - x[j]
        bend += move * (G_stepped[j] - G_x[j] + 2 * lam * P.l2[j] * move)
        length += move * move
        rounding += NOISE * abs(move * G_stepped[j])
    return (bend - rounding) / length if bend > rounding else math.nan


@entry
def descend(
    G: Any, c: Array, x: Array, G_x: Array, lam: float, P: Any, L: float, steps: int, enough: float
) -> tuple[float, float, float]:
    """Accelerated proximal gradient steps of length 1 / L, restarted whenever the momentum points uphill.

    They stop at a violation that is small `enough`; a negative one is a share of the first. Returns the
    new L, and the first and last violations.
    """
    stepped, ahead, G_ahead, momentum = np.empty(len(x)), np.empty(len(x)), np.empty(len(x)), 1.0
    for j in range(len(x)):
        ahead[j], G_ahead[j] = x[j], G_x[j]
    _step(c, x, G_x, lam, P, L, stepped)
    first = violation = _violation(G, c, x, stepped, L)
    enough = max(enough, -enough * first, AT_ROUNDING)
    steps *= first > AT_ROUNDING
    while steps > 0:
        G_stepped = product(G, stepped)
        curvature = _curvature(ahead, G_ahead, stepped, G_stepped, lam, P)
        if curvature > L:  # the step was too long, so take it again
            L = max(1.5 * L, curvature)
        else:
            violation, uphill = _violation(G, c, ahead, stepped, L), 0.0
            for j in range(len(x)):
                uphill += (ahead[j] - stepped[j]) * (stepped[j] - x[j])
            previous = 1.0 if uphill > 0 else momentum
            momentum = (1 + math.sqrt(1 + 4 * previous * previous)) / 2
            carry = (previous - 1) / momentum
            for j in range(len(x)):
                ahead[j] = stepped[j] + carry * (stepped[j] - x[j])
                G_ahead[j] = G_stepped[j] + carry * (G_stepped[j] - G_x[j])
                x[j], G_x[j] = stepped[j], G_stepped[j]
            L = RELAX * L if curvature < RELAX * L else L
            steps = steps - 1 if violation > enough else 0
        if steps > 0:
            _step(c, ahead, G_ahead, lam, P, L, stepped)
    return L, first, violation


@entry
def gradient_on_face(
    c: Array, x: Array, G_x: Array, lam: float, P: Any, label: Array, sign: Array, gradient: Array
) -> int:
    """Fills in the face of x, adds the objective's gradient along it to `gradient`, and returns its dimension."""
    slope = np.empty(len(x))
    dimension = face(P, x, label, sign, slope)
    for j in range(len(x)):
        if label[j] >= 0:
            gradient[label[j]] += sign[j] * (G_x[j] - c[j] + lam * slope[j])
    return dimension


@entry
def gram_on_face(gram: Array, label: Array, sign: Array, hessian: Array) -> None:
    """hessian = Z' gram Z, above its diagonal at least, where x = Z v on the face."""
    free, count, is_plain = np.empty(len(label), np.int64), 0, True
    for j in range(len(label)):
        if label[j] >= 0:
            is_plain &= label[j] == count and sign[j] == 1
            free[count], count = j, count + 1
    for i in free[:count]:
        row, whole_row = hessian[label[i]], gram[i]
        if is_plain:
            for place in range(index(label[i]), index(len(hessian))):
                row[place] = whole_row[index(free[place])]
        else:
            for j in free[:count]:
                row[index(label[index(j)])] += sign[i] * sign[index(j)] * whole_row[index(j)]


@entry
def conjugate_gradients(
    G: Any, x: Array, lam: float, P: Any, label: Array, sign: Array, right: Array, accuracy: float, steps: int
) -> bool:
    """right = (the Hessian on the face)^-1 right. Says whether the residual fell to the share `accuracy` in time."""
    solution, residual, direction = right, np.empty(len(right)), np.zeros(len(right))
    diagonal, spread = np.zeros(len(right)), np.zeros(len(x))
    for j in range(len(x)):
        if label[j] >= 0:
            diagonal[label[j]] += G.lengths[j] ** 2 + 2 * lam * P.l2[j]
    energy = 0.0
    for k in range(len(right)):
        residual[k], direction[k] = right[k], right[k] / diagonal[k]
        energy, solution[k] = energy + right[k] * direction[k], 0.0
    goal = accuracy * accuracy * energy
    for _ in range(steps):
        if not energy > goal:
            break
        for j in range(len(x)):
            spread[j] = sign[j] * direction[label[j]] if label[j] >= 0 else 0.0
        bent, image, bend = product(G, spread), np.zeros(len(right)), 0.0
        add_curvature_times(P, x, lam, spread, bent)
        for j in range(len(x)):
            if label[j] >= 0:
                image[label[j]] += sign[j] * bent[j]
                bend += spread[j] * bent[j]
        length, before, energy = energy / bend, energy, 0.0
        for k in range(len(right)):
            solution[k] += length * direction[k]
            residual[k] -= length * image[k]
            energy += residual[k] ** 2 / diagonal[k]
        for k in range(len(right)):
            direction[k] = residual[k] / diagonal[k] + energy / before * direction[k]
    return energy <= goal


@entry
def move_on_face(
    G: Any, c: Array, x: Array, G_x: Array, lam: float, P: Any, label: Array, sign: Array, step: Array
) -> int:
    """x -= step, with whatever passes a kink put back on it. Failing that, go as far as the first kink."""
    direction, moved = np.zeros(len(x)), np.empty(len(x))
    for j in range(len(x)):
        direction[j] = -sign[j] * step[label[j]] if label[j] >= 0 else 0.0
    share = 1.0
    for _ in range(HALVINGS):
        for j in range(len(x)):
            moved[j] = x[j] + share * direction[j]
        met_a_kink = stop_at_kinks(P, x, moved)
        if _accept(G, c, x, G_x, lam, P, moved):
            return ON_THE_FACE if share == 1 and not met_a_kink else PAST_KINKS
        share /= 2
    if to_first_kink(P, x, direction, moved) and _accept(G, c, x, G_x, lam, P, moved):
        return AT_A_KINK
    return STAYED


@compiled
def _accept(G: Any, c: Array, x: Array, G_x: Array, lam: float, P: Any, moved: Array) -> bool:
    """x = moved, unless the objective would rise by more than its rounding."""
    G_moved, before = product(G, moved), value(P, x)
    rise, terms = lam * (value(P, moved) - before), lam * abs(before)
    for j in range(len(x)):
        rise += (moved[j] - x[j]) * ((G_x[j] + G_moved[j]) / 2 - c[j])
        terms += abs(c[j] * x[j])
    if not rise <= NOISE * terms:
        return False
    for j in range(len(x)):
        x[j], G_x[j] = moved[j], G_moved[j]
    return True
