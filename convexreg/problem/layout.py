"""Where the coefficients, the intercepts and any further variables stand in the one vector that routes work on."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.problem.data import Data, Mean, Rows
from convexreg.problem.design import Design
from convexreg.problem.stacked import LEVEL, NO_COLUMN, Stacked, StackedData
from convexreg.trees.affine import selection
from convexreg.trees.variables import Packing


@dataclass(frozen=True, eq=False)
class Layout:
    """A point is the coefficients in C order, then `levels` centred intercepts, then the further variables.

    For a vector of coefficients the level usually stands apart from the point. It does not if the design
    `is_stacked`, which it is for a matrix, and for a loss that ties rows together or has variables of its own.
    """

    shape: tuple[int, ...]  # of the coefficients
    is_stacked: bool = False
    levels: int = 0
    variables: tuple[cp.Variable, ...] = ()
    ignores_shifts: bool = False  # the loss is the same at eta + c, so the last level is held at 0

    @property
    def is_plain(self) -> bool:
        """Whether a point is a vector of coefficients and no more."""
        return not (self.is_stacked or self.variables)

    @property
    def tasks(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def coefs(self) -> slice:
        return slice(0, math.prod(self.shape))

    @property
    def level_places(self) -> slice:
        return slice(self.coefs.stop, self.coefs.stop + self.levels)

    @cached_property
    def further(self) -> Packing:
        return Packing(self.variables, first=self.level_places.stop)

    @cached_property
    def named(self) -> dict[str, cp.Variable]:
        """A name that is taken gains a prime."""
        found: dict[str, cp.Variable] = {}
        for variable in self.variables:
            name = variable.name()
            while name in found or name in ("beta", "intercept"):
                name += "'"
            found[name] = variable
        return found

    def coef(self, points: Array) -> Array:
        return points if self.is_plain else points[..., self.coefs].reshape(*points.shape[:-1], *self.shape)

    def auxiliary(self, point: Array) -> dict[str, Any]:
        return {name: self.further.value(variable, point) for name, variable in self.named.items()}

    def every_level(self, points: Array) -> Array:
        """One for each task, with zeros for those that are not in the point."""
        levels = np.zeros((*points.shape[:-1], self.tasks))
        levels[..., : self.levels] = points[..., self.level_places]
        return levels.reshape(points.shape[:-1] + self.shape[1:])

    def spread(self, per_column: Array, rest: float) -> Array:
        """A value for each entry of a point: its column's for a coefficient, and else `rest`."""
        if self.is_plain:
            return per_column
        return np.append(np.repeat(per_column, self.tasks), np.full(self.further.size - self.coefs.stop, rest))

    def names(self, data: Data) -> tuple[str, ...]:
        tasks = [f"[{name}]" for name in data.task_names(self.tasks)] if len(self.shape) > 1 else [""]
        coefs = [name + task for name in data.names for task in tasks]
        return *coefs, *(f"(level){task}" for task in tasks[: self.levels]), *self.further.names()


def lifted(data: Data, layout: Layout, scale: Array, read: Array, squared: bool) -> Data:
    """The data as routes see it, with a column for each entry of a point. The loss also sees the entries `read`."""
    if layout.is_plain:
        return data
    norms = layout.spread(data.norms, 0.0)
    norms[layout.level_places] = norms[read] = data.total**0.5
    # A further variable has no column to give it a size, so it takes the largest that the penalty sees.
    lengths = np.where(norms > 0, norms, layout.spread(data.lengths, (data.lengths / scale).min()))
    found = _stacked(data, layout, read, squared) if layout.is_stacked else _padded(data, layout)
    return replace(found, norms=norms, stated_lengths=lengths, labels=layout.names(data))


def _padded(data: Data, layout: Layout) -> Data:
    """Columns of zeros stand for the further variables."""
    design, shape = data.design, (data.design.shape[0], layout.further.size - data.p)
    base = (
        sp.hstack([design.base, sp.csc_array(shape)], "csc") if design.sparse else np.c_[design.base, np.zeros(shape)]
    )
    shift = None if design.shift is None else layout.spread(design.shift, 0.0)
    mean = Mean(*(layout.spread(part, 0.0) for part in data.x_mean))
    return replace(data, design=Design(base, shift, design.root), x_mean=mean)


def _stacked(data: Data, layout: Layout, read: Array, squared: bool) -> Data:
    size, tasks = layout.further.size, layout.tasks
    w = np.ones(len(data.target)) if data.kept is None else data.observed[1]
    column, task = layout.spread(np.arange(data.p), NO_COLUMN), np.arange(size) % tasks
    column[layout.level_places] = LEVEL
    design = Stacked(data.design, np.sqrt(w), tasks, column, task, selection(read, size).tocsc())
    rows = design.shape[0]
    y, target = (data.response.ravel(), data.target.ravel()) if squared else np.zeros((2, rows))
    weights = None if data.rows.weights is None else np.append(np.repeat(w, tasks), np.ones(len(read)))
    same: dict[str, Any] = {field.name: getattr(data, field.name) for field in fields(Data)}
    flat: dict[str, Any] = {
        "design": design,
        "target": target,
        "n": rows,
        "total": data.total * tasks,
        "kept": Rows(None, y, weights),
    }
    uncentred: dict[str, Any] = {"intercept": False, "x_mean": Mean(*np.zeros((2, size))), "offset": None}
    return StackedData(**same | flat | uncentred, source=data)
