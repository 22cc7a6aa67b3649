"""sum_j weights_j |x|_(j),  with both sequences falling."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.routes.jit import compiled
from convexreg.routes.proximal.norms.base import AT_ONCE
from convexreg.terms.term import Composite


class SortedNorm(NamedTuple):
    weights: Array
    order: Array  # the last order found, from which the next sort starts

    def take(self, columns: Array) -> SortedNorm:
        return SortedNorm(self.weights[: len(columns)], np.arange(len(columns)))

    def value(self, x: Array) -> float:
        order, total = by_size(self, x, 0.0), 0.0
        for rank in range(len(order)):
            total += self.weights[rank] * abs(x[order[rank]])
        return total

    def shrink(self, x: Array, step: float) -> None:
        """The falling sequence nearest to (sizes - step weights), by pooling adjacent violators, and cut at 0."""
        least = step * self.weights[len(x) - 1]
        order = by_size(self, x, least)
        means, counts, pools = np.empty(len(order)), np.empty(len(order), np.int64), 0
        for rank in range(len(order)):
            mean, count = abs(x[order[rank]]) - step * self.weights[rank], 1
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

    def face(self, x: Array, label: Array, sign: Array, slope: Array) -> int:
        """Entries of one size move together, so it does not matter which of them takes which weight."""
        order, dimension = by_size(self, x, 0.0), 0
        for rank in range(len(order)):
            j = order[rank]
            dimension += rank == 0 or abs(x[j]) != abs(x[order[rank - 1]])
            label[j], sign[j] = dimension - 1, math.copysign(1.0, x[j])
            slope[j] += sign[j] * self.weights[rank]
        return dimension

    def first_tie(self, x: Array, direction: Array) -> float:
        order, time = by_size(self, x, 0.0), np.inf
        for rank in range(1, len(order)):
            time = min(time, meeting(x, direction, order[rank - 1], order[rank]))
        return time

    def tie(self, x: Array, direction: Array, time: float, moved: Array) -> None:
        order = by_size(self, x, 0.0)
        for rank in range(1, len(order)):
            i, j = order[rank - 1], order[rank]
            if abs(x[i]) == abs(x[j]) or meeting(x, direction, i, j) <= AT_ONCE * time:
                moved[j] = math.copysign(moved[i], x[j])


@compiled
def by_size(norm: SortedNorm, x: Array, least: float) -> Array:
    """The entries of a size above `least`, from the largest down. Shell's sort compiles far sooner than NumPy's."""
    order, sizes, count = norm.order, np.empty(len(x)), 0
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
def meeting(x: Array, direction: Array, i: int, j: int) -> float:
    """When entry j grows to the size of entry i."""
    closing = direction[j] * math.copysign(1.0, x[j]) - direction[i] * math.copysign(1.0, x[i])
    return (abs(x[i]) - abs(x[j])) / closing if closing > 0 else np.inf


def read(problem: Problem, term: Composite) -> tuple[SortedNorm, Array] | None:
    A, p = term.argument.A, problem.data.p
    if not term.argument.is_selection or A.shape[0] != p:
        return None
    units = np.ones(p)
    units[A.indices] = np.abs(A.data)
    return SortedNorm(np.array(term.function.weights), np.arange(p)), units
