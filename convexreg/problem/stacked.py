"""The design for a matrix of coefficients. It stands for a Kronecker product, which it does not form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from convexreg.inputs import Array
from convexreg.memory import require_memory
from convexreg.problem.data import Data
from convexreg.problem.design import Design
from convexreg.trees.expressions import dense

LEVEL, NO_COLUMN = -2, -1  # in place of a column of X. They index the two last columns of a table


@dataclass(frozen=True, eq=False)
class Stacked:
    """x -> (design B + ones levels', in C order; then `extra` x). It has the methods of a `Design`.

    Entry j of x multiplies `column[j]` of the design, in the task `task[j]`. A table has a row for each task,
    and a column for each of the design's and for LEVEL and NO_COLUMN.
    """

    design: Design
    ones: Array  # the levels' column, which holds the weights as the design does
    tasks: int
    column: Array
    task: Array
    extra: Any  # picks the further variables that the loss reads

    shift = root = None
    sparse = small = False

    @property
    def shape(self) -> tuple[int, int]:
        return self._rows + self.extra.shape[0], len(self.column)

    @property
    def _rows(self) -> int:
        return len(self.ones) * self.tasks

    def take(self, entries: Array) -> Stacked:
        column = self.column[entries]
        used, column[column >= 0] = np.unique(column[column >= 0], return_inverse=True)
        extra = self.extra[:, entries] if self.extra.shape[0] else np.zeros((0, len(entries)))
        return Stacked(self.design.take(used), self.ones, self.tasks, column, self.task[entries], extra)

    def combined(self, basis: Any) -> Design:
        used = np.unique(basis.indices)
        return Design(self.take(used).dense() @ basis[used])

    def columns(self) -> Array:
        """The design's columns, and those for LEVEL and NO_COLUMN."""
        return np.column_stack([self.design.dense(), self.ones, 0 * self.ones])

    def dense(self) -> Array:
        require_memory(16 * self.shape[0] * self.shape[1], "A copy of X for each column of y")
        matrix = self.columns()[:, None, self.column] * (np.arange(self.tasks)[:, None] == self.task)
        return np.vstack([matrix.reshape(self._rows, -1), dense(self.extra)])

    def gram(self) -> Array:
        require_memory(24 * self.shape[1] ** 2, "The Gram matrix")
        shared = np.pad(self.design.gram(), (0, 2))
        shared[LEVEL, LEVEL] = self.ones @ self.ones  # where there are levels, the other columns are centred
        gram = shared[np.ix_(self.column, self.column)] * (self.task[:, None] == self.task)
        return gram + (self.extra.T @ self.extra).toarray() if self.extra.shape[0] else gram

    def predict(self, x: Array) -> Array:
        table = self._table(x)
        return self._flat(self.design.predict(table[:, :LEVEL]), table, x)

    predict_sparsely = predict

    def predict_with_terms(self, x: Array) -> tuple[Array, Array]:
        table = self._table(x)
        fit, terms = self.design.predict_with_terms(table[:, :LEVEL])
        return self._flat(fit, table, x), self._flat(terms, np.abs(table), np.abs(x))

    def correlate(self, residuals: Array) -> Array:
        by_task = self._by_task(residuals)
        return self._entries(self.design.correlate(by_task), by_task, residuals)

    def correlate_sizes(self, sizes: Array, entries: Array) -> Array:
        by_task, wanted = self._by_task(sizes), np.isin(np.arange(self.design.shape[1]), self.column[entries])
        return self._entries(self.design.correlate_sizes(by_task, wanted), by_task, sizes)

    def squares(self, weights: Array) -> Array:
        by_task = self._by_task(weights)
        return self._entries(self.design.squares(by_task), by_task * self.ones, weights)

    def _table(self, x: Array) -> Array:
        """With one task of one point to a row."""
        table = np.zeros((*x.shape[:-1], self.tasks, self.design.shape[1] + 2))
        table[..., self.task, self.column] = x
        return table.reshape(-1, table.shape[-1])

    def _flat(self, fit: Array, table: Array, x: Array) -> Array:
        fit = fit + table[:, LEVEL, None] * self.ones if self._has_levels else fit
        flat = fit.reshape(-1, self.tasks, len(self.ones)).swapaxes(1, 2).reshape(*x.shape[:-1], -1)
        return np.concatenate([flat, x @ self.extra.T], axis=-1) if self.extra.shape[0] else flat

    def _by_task(self, flat: Array) -> Array:
        return (
            flat[..., : self._rows].reshape(-1, len(self.ones), self.tasks).swapaxes(1, 2).reshape(-1, len(self.ones))
        )

    def _entries(self, products: Array, by_task: Array, flat: Array) -> Array:
        table = np.column_stack([products, by_task @ self.ones, np.zeros(len(products))])
        found = table.reshape(*flat.shape[:-1], self.tasks, -1)[..., self.task, self.column]
        return found + flat[..., self._rows :] @ self.extra if self.extra.shape[0] else found

    @cached_property
    def _has_levels(self) -> bool:
        return bool((self.column == LEVEL).any())


@dataclass(frozen=True, eq=False)
class StackedData(Data):
    """`source` as a regression with one column of y, whose rows are the entries of eta."""

    source: Any = None

    def is_worth_compressing(self, points: int) -> bool:
        return not self.design.extra.shape[0] and self.source.is_worth_compressing(points * self.design.tasks)

    @cached_property
    def compressed(self) -> tuple[Any, Array]:
        design, target = self.source.compressed
        if design is self.source.design:
            return self.design, self.target
        return replace(self.design, design=design, ones=np.zeros(len(target))), target.ravel()
