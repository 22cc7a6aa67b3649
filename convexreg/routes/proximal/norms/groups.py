"""sum_g weights_g |x_g|_2,  over disjoint groups."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.routes.jit import compiled
from convexreg.routes.proximal.norms.base import number
from convexreg.terms.term import Composite


class GroupNorm(NamedTuple):
    group: Array  # of each entry
    weights: Array

    def take(self, columns: Array) -> GroupNorm:
        """Groups must be taken whole."""
        is_used = np.zeros(len(self.weights), bool)
        is_used[group := self.group[columns]] = True
        return GroupNorm(np.cumsum(is_used)[group] - 1, self.weights[is_used])

    def value(self, x: Array) -> float:
        lengths, total = lengths_of(self, x), 0.0
        for g in range(len(lengths)):
            total += self.weights[g] * lengths[g]
        return total

    def shrink(self, x: Array, step: float) -> None:
        factors = lengths_of(self, x)
        for g in range(len(factors)):
            threshold = step * self.weights[g]
            factors[g] = 1 - threshold / factors[g] if factors[g] > threshold else 0.0
        for j in range(len(x)):
            x[j] *= factors[self.group[j]]

    def face(self, x: Array, label: Array, sign: Array, slope: Array) -> int:
        lengths = lengths_of(self, x)
        for j in range(len(x)):
            g = self.group[j]
            if lengths[g] > 0:
                slope[j] += self.weights[g] * x[j] / lengths[g]
            elif self.weights[g] > 0:
                label[j] = -1
        return number(label)

    def add_curvature(self, x: Array, lam: float, label: Array, hessian: Array) -> None:
        """A group's Hessian is  (I - u u') / length,  for its direction u."""
        lengths = lengths_of(self, x)
        latest, earlier = np.zeros(len(lengths), np.int64), np.zeros(len(x), np.int64)
        for i in range(len(x)):  # `latest` and `earlier` chain each group's free members, counting from 1
            g = self.group[i]
            if label[i] >= 0 and self.weights[g] > 0:
                earlier[i], latest[g] = latest[g], i + 1
                bend, member = lam * self.weights[g] / lengths[g], i + 1
                hessian[label[i], label[i]] += bend
                while member > 0:
                    j = member - 1
                    hessian[label[j], label[i]] -= bend * (x[i] / lengths[g]) * (x[j] / lengths[g])
                    member = earlier[j]

    def add_curvature_times(self, x: Array, lam: float, v: Array, total: Array) -> None:
        lengths, along = lengths_of(self, x), np.zeros(len(self.weights))
        for j in range(len(x)):
            along[self.group[j]] += x[j] * v[j]
        for j in range(len(x)):
            g = self.group[j]
            if lengths[g] > 0:
                total[j] += lam * self.weights[g] / lengths[g] * (v[j] - x[j] * along[g] / lengths[g] ** 2)

    def stop_at_kinks(self, x: Array, moved: Array) -> bool:
        """A group that has turned by more than a right angle has passed zero."""
        along, passed = np.zeros(len(self.weights)), False
        for j in range(len(x)):
            along[self.group[j]] += self.weights[self.group[j]] * x[j] * moved[j]
        for j in range(len(x)):
            if along[self.group[j]] < 0:
                moved[j], passed = 0.0, True
        return passed


@compiled
def lengths_of(norm: GroupNorm, x: Array) -> Array:
    lengths = np.zeros(len(norm.weights))
    for j in range(len(x)):
        lengths[norm.group[j]] += x[j] ** 2
    for g in range(len(lengths)):
        lengths[g] = math.sqrt(lengths[g])
    return lengths


def read(problem: Problem, term: Composite) -> tuple[GroupNorm, Array] | None:
    """A group's columns share one factor, which makes their mean length 1. Any other is a group of no weight."""
    if not term.argument.is_selection:
        return None
    h, A, p = term.function, term.argument.A, problem.data.p
    group, units, count = np.full(p, -1), np.ones(p), len(h.sizes)
    group[A.indices], units[A.indices] = h.each(np.arange(count)), np.abs(A.data)
    alone = group < 0
    group[alone] = count + np.arange(np.count_nonzero(alone))
    factors = np.bincount(group, problem.data.lengths / units) / np.bincount(group)
    weights = np.append(h.weights, np.zeros(len(factors) - count)) / factors
    return GroupNorm(group, weights), units * factors[group]
