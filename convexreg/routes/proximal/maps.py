"""What the engine asks of a penalty, compiled: its value, its proximal map, and its face at a point.

The ridge part is left to the smooth side. A face is the set of points with the same zeros, bounds and
ties. On it x_j = sign_j v[label_j] + a constant, and a label of -1 holds x_j where it is.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg.inputs import Array
from convexreg.routes.jit import compiled, entry
from convexreg.routes.proximal.penalty import GROUPS, SORTED


@entry
def value(P: Any, x: Array) -> float:
    total = 0.0
    for j in range(len(x)):
        total += max(P.low[j] * x[j], P.high[j] * x[j]) + P.l2[j] * x[j] ** 2
    if P.norm == GROUPS:
        lengths = group_lengths(P, x)
        for g in range(len(lengths)):
            total += P.weights[g] * lengths[g]
    if P.norm == SORTED:
        order = by_size(P, x, 0.0)
        for rank in range(len(order)):
            total += P.weights[rank] * abs(x[order[rank]])
    return total


@entry
def prox(P: Any, x: Array, step: float) -> None:
    """x = argmin  |z - x|^2 / 2 + step P(z),  less the ridge part. The norm's map follows the separable one."""
    for j in range(len(x)):
        shrunk = x[j] - min(max(x[j], step * P.low[j]), step * P.high[j])
        x[j] = min(max(shrunk, P.lower[j]), P.upper[j])
    if P.norm == GROUPS:
        _shrink_groups(P, x, step)
    if P.norm == SORTED:
        _shrink_sorted(P, x, step)


@compiled
def face(P: Any, x: Array, label: Array, sign: Array, slope: Array) -> int:
    """Fills `label`, `sign` and P's `slope` along the face, and returns its dimension."""
    for j in range(len(x)):
        is_held = (x[j] == 0 and P.low[j] < P.high[j]) or x[j] == P.lower[j] or x[j] == P.upper[j]
        label[j], sign[j] = -1 if is_held else 0, 1.0
        slope[j] = (P.high[j] if x[j] > 0 else P.low[j]) + 2 * P.l2[j] * x[j]
    if P.norm == SORTED:
        return _face_of_sorted(P, x, label, sign, slope)
    if P.norm == GROUPS:
        _face_of_groups(P, x, label, slope)
    dimension = 0
    for j in range(len(x)):
        if label[j] == 0:
            label[j] = dimension
            dimension += 1
    return dimension


@entry
def add_curvature(P: Any, x: Array, lam: float, label: Array, hessian: Array, shift: float) -> None:
    """Adds lam times P's Hessian along the face, above the diagonal, and raises the diagonal by the share `shift`.

    A group's Hessian is  (I - u u') / length,  for its direction u.
    """
    for place in range(len(hessian)):
        hessian[place, place] *= 1 + shift
    for j in range(len(x)):
        if label[j] >= 0:
            hessian[label[j], label[j]] += 2 * lam * P.l2[j]
    if P.norm != GROUPS:
        return
    lengths, latest, earlier = group_lengths(P, x), np.zeros(len(P.weights), np.int64), np.zeros(len(x), np.int64)
    for i in range(len(x)):  # `latest` and `earlier` chain each group's free members, counting from 1
        g = P.group[i]
        if label[i] >= 0 and P.weights[g] > 0:
            earlier[i], latest[g] = latest[g], i + 1
            bend, member = lam * P.weights[g] / lengths[g], i + 1
            hessian[label[i], label[i]] += bend
            while member > 0:
                j = member - 1
                hessian[label[j], label[i]] -= bend * (x[i] / lengths[g]) * (x[j] / lengths[g])
                member = earlier[j]


@compiled
def add_curvature_times(P: Any, x: Array, lam: float, v: Array, total: Array) -> None:
    """Adds that Hessian times v, for a v along the face."""
    for j in range(len(x)):
        total[j] += 2 * lam * P.l2[j] * v[j]
    if P.norm != GROUPS:
        return
    lengths, along = group_lengths(P, x), np.zeros(len(P.weights))
    for j in range(len(x)):
        along[P.group[j]] += x[j] * v[j]
    for j in range(len(x)):
        g = P.group[j]
        if lengths[g] > 0:
            total[j] += lam * P.weights[g] / lengths[g] * (v[j] - x[j] * along[g] / lengths[g] ** 2)


@entry
def stop_at_kinks(P: Any, x: Array, moved: Array) -> bool:
    """Puts back on zero, or on its bound, whatever has passed it on the way from x. Says whether any had."""
    passed = False
    if P.norm == GROUPS:
        along = np.zeros(len(P.weights))
        for j in range(len(x)):
            along[P.group[j]] += P.weights[P.group[j]] * x[j] * moved[j]
        for j in range(len(x)):
            if along[P.group[j]] < 0:
                moved[j], passed = 0.0, True
    for j in range(len(x)):
        has_kink = P.low[j] < P.high[j] or P.norm == SORTED
        stopped = 0.0 if has_kink and x[j] * moved[j] < 0 else min(max(moved[j], P.lower[j]), P.upper[j])
        passed |= stopped != moved[j]
        moved[j] = stopped
    return passed


@compiled
def to_first_kink(P: Any, x: Array, direction: Array, moved: Array) -> bool:
    """moved = x + share * direction, up to the first zero, bound or tie. False if there is none within a whole step."""
    share, place, first, second = 1.0, 0.0, -1, -1  # `first` stops the move at `place`, or on meeting `second`
    for j in range(len(x)):
        limit = P.upper[j] if direction[j] > 0 else P.lower[j]
        if x[j] * direction[j] < 0 and (P.low[j] < P.high[j] or P.norm == SORTED) and abs(x[j]) < abs(limit - x[j]):
            limit = 0.0
        if direction[j] != 0 and (limit - x[j]) / direction[j] < share:
            share, first, place = (limit - x[j]) / direction[j], j, limit
    if P.norm == SORTED:
        order = by_size(P, x, 0.0)
        for rank in range(1, len(order)):
            i, j = order[rank - 1], order[rank]
            closing = direction[j] * math.copysign(1.0, x[j]) - direction[i] * math.copysign(1.0, x[i])
            if closing > 0 and (abs(x[i]) - abs(x[j])) / closing < share:
                share, first, second = (abs(x[i]) - abs(x[j])) / closing, j, i
    if first < 0:
        return False
    for j in range(len(x)):
        moved[j] = x[j] + share * direction[j]
    if second >= 0:
        place = abs(moved[second])
    for j in range(len(x)):
        if j == first or (P.norm == SORTED and abs(x[j]) == abs(x[first])):
            moved[j] = math.copysign(place, x[j]) if second >= 0 else place
    return True


@compiled
def group_lengths(P: Any, x: Array) -> Array:
    lengths = np.zeros(len(P.weights))
    for j in range(len(x)):
        lengths[P.group[j]] += x[j] ** 2
    for g in range(len(lengths)):
        lengths[g] = math.sqrt(lengths[g])
    return lengths


@compiled
def _shrink_groups(P: Any, x: Array, step: float) -> None:
    factors = group_lengths(P, x)
    for g in range(len(factors)):
        threshold = step * P.weights[g]
        factors[g] = 1 - threshold / factors[g] if factors[g] > threshold else 0.0
    for j in range(len(x)):
        x[j] *= factors[P.group[j]]


@compiled
def _face_of_groups(P: Any, x: Array, label: Array, slope: Array) -> None:
    lengths = group_lengths(P, x)
    for j in range(len(x)):
        g = P.group[j]
        if lengths[g] > 0:
            slope[j] += P.weights[g] * x[j] / lengths[g]
        elif P.weights[g] > 0:
            label[j] = -1


@compiled
def by_size(P: Any, x: Array, least: float) -> Array:
    """The entries of a size above `least`, from the largest down. Shell's sort compiles far sooner than NumPy's."""
    order, sizes, count = P.order, np.empty(len(x)), 0
    for place in range(len(x)):
        j = order[place]
        if abs(x[j]) > least:
            order[place], order[count], sizes[count] = order[count], j, abs(x[j])
            count += 1
    gap = count
    while gap > 1:
        gap = max(gap * 5 // 13, 1)
        for last in range(gap, count):
            j, size, place = order[last], sizes[last], last
            while place >= gap and sizes[place - gap] < size:
                order[place], sizes[place] = order[place - gap], sizes[place - gap]
                place -= gap
            order[place], sizes[place] = j, size
    return order[:count]


@compiled
def _shrink_sorted(P: Any, x: Array, step: float) -> None:
    """The falling sequence nearest to (sizes - step weights), by pooling adjacent violators, and cut at 0."""
    least = step * P.weights[len(x) - 1]
    order = by_size(P, x, least)
    means, counts, pools = np.empty(len(order)), np.empty(len(order), np.int64), 0
    for rank in range(len(order)):
        mean, count = abs(x[order[rank]]) - step * P.weights[rank], 1
        while pools > 0 and means[pools - 1] <= mean:
            pools -= 1
            mean = (means[pools] * counts[pools] + mean * count) / (counts[pools] + count)
            count += counts[pools]
        means[pools], counts[pools] = mean, count
        pools += 1
    for j in range(len(x)):
        if abs(x[j]) <= least:
            x[j] = 0.0
    rank = 0
    for pool in range(pools):
        for _ in range(counts[pool]):
            x[order[rank]] = math.copysign(means[pool], x[order[rank]]) if means[pool] > 0 else 0.0
            rank += 1


@compiled
def _face_of_sorted(P: Any, x: Array, label: Array, sign: Array, slope: Array) -> int:
    """Entries of one size move together, so it does not matter which of them takes which weight."""
    order, dimension = by_size(P, x, 0.0), 0
    for j in range(len(x)):
        label[j] = -1
    for rank in range(len(order)):
        j = order[rank]
        dimension += rank == 0 or abs(x[j]) != abs(x[order[rank - 1]])
        label[j], sign[j] = dimension - 1, math.copysign(1.0, x[j])
        slope[j] += sign[j] * P.weights[rank]
    return dimension
