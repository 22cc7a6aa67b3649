"""Least squares on a subset of the columns: stepwise, or the best of every size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from convexreg.errors import InputError, TooLargeError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.penalties import ZeroAt
from convexreg.problem.solution import UNPENALISED, Solution
from convexreg.report import Report, Table
from convexreg.rounding import TINY
from convexreg.routes import given
from convexreg.select.criteria import gcv_score

MAX_COLUMNS = 40  # the search takes exponential time, and a subset must fit in a 64-bit mask
MAX_CONDITION = 1e5  # the search works on (X'X)^-1, so it loses the square of this and keeps six digits
LEAST_REMAINDER = 1e-9  # a unit column with less than this outside the chosen ones would have a t of mere rounding
BATCH_ENTRIES = 2e5  # enough matrix entries for NumPy to outweigh Python, and few enough to stay in cache


class Step(NamedTuple):
    action: str  # "add" or "drop"
    column: str
    t: float  # t_enter or t_exit: the column's t statistic in the larger of the two fits
    size: int
    gcv: float


@dataclass(frozen=True, eq=False, repr=False)
class Subsets(Report):
    """The best subset found of each size: `subsets[k]` holds k column numbers, with `rss[k]`."""

    model: Model
    subsets: dict[int, Array]
    rss: dict[int, float]
    trace: tuple[Step, ...] = ()

    @property
    def gcv(self) -> dict[int, float]:
        return {size: _gcv(self.model, size, rss) for size, rss in self.rss.items()}

    @property
    def _best_size(self) -> int:
        scores = self.gcv
        return min(scores, key=lambda size: scores[size])

    @cached_property
    def fits(self) -> list[Fit | None]:
        """`fits[k]` has k columns, and zeros elsewhere; None for sizes below those that must stay."""
        return [self._fit(k) if k in self.subsets else None for k in range(max(self.subsets) + 1)]

    @cached_property
    def fit(self) -> Fit:
        """The fit with the least GCV."""
        return self._fit(self._best_size)

    def _fit(self, size: int) -> Fit:
        data, columns = self.model.problem.data, self.subsets[size]
        coef, plain = np.zeros(data.p), self.model.replace(penalty=None, standardize=False)
        if size == data.p:
            return plain.solve()
        if size:
            narrowed = plain.problem.changed(data=plain.problem.given.narrowed(columns))
            coef[columns] = Model.of(narrowed).solve().coef
        model = plain.replace(constraints=ZeroAt(np.setdiff1d(np.arange(data.p), columns)))
        answer = given.judged(model.problem, UNPENALISED, Solution(coef, route="reference"))
        return model.accept(answer, UNPENALISED)

    def _parts(self) -> Iterator[str | Table]:
        if self.trace:
            yield Table(Step._fields, self.trace)
        names, scores = self.model.names, self.gcv
        rows = [(k, self.rss[k], scores[k], ", ".join(names[j] for j in subset)) for k, subset in self.subsets.items()]
        yield Table(("size", "RSS", "GCV", "columns"), rows)
        yield f"GCV is least with {self._best_size} columns."


def _gcv(model: Model, size: int, rss: float) -> float:
    data = model.problem.data
    return float(gcv_score(np.array(rss), size + data.intercept, data.n))


def _prepared(model: Model, keep: Any) -> tuple[Array, Array, list[int]]:
    """X at unit column length, y, and the columns that must stay."""
    problem, names = model.problem, model.names
    if not problem.squared or problem.constraints or not problem.layout.is_plain:
        raise InputError("Subset selection needs squared loss, one response, and no constraints or further variables.")
    kept = [keep] if isinstance(keep, str) else list(keep)
    if unknown := [k for k in kept if k not in names and k not in range(len(names))]:
        raise InputError(f"keep names {unknown[0]!r}, which is no column of X.")
    design, y = problem.data.compressed
    X = design.dense() / np.where(problem.data.norms > 0, problem.data.norms, 1)
    numbers = [names.index(k) if k in names else int(k) for k in kept]
    return X, y, list(dict.fromkeys(numbers))


class GramSchmidt:
    """X[:, chosen] = QR and z = Q'y, a column at a time. `remainder` and `residual` are (I - QQ') X and (I - QQ') y."""

    def __init__(self, X: Array, y: Array) -> None:
        self.remainder, self.residual = X, y
        self.chosen: list[int] = []
        self.rows: list[Array] = []  # of Q'X
        self.z: list[float] = []

    @property
    def rss(self) -> float:
        return float(self.residual @ self.residual)

    def gains(self) -> Array:
        """sqrt(the fall in RSS) if each column were added; -1 for one that depends on the chosen columns."""
        lengths = np.linalg.norm(self.remainder, axis=0)
        return np.where(lengths > LEAST_REMAINDER, np.abs(self.residual @ self.remainder) / (lengths + TINY), -1.0)

    def add(self, j: int) -> None:
        q = self.remainder[:, j] / np.linalg.norm(self.remainder[:, j])
        self.chosen.append(j)
        self.rows.append(q @ self.remainder)
        self.z.append(q @ self.residual)
        self.remainder = self.remainder - np.outer(q, self.rows[-1])
        self.residual = self.residual - self.z[-1] * q


class Move(NamedTuple):
    """A column added or dropped, with its t statistic, and the subset and RSS after that."""

    action: str
    column: int
    t: float
    subset: list[int]
    rss: float


def stepwise(model: Model, keep: Any = ()) -> Subsets:
    """Add the column of largest |t| until none is left, then drop the one of least |t| until only
    `keep` is left. The least GCV on the way wins. The model's penalty plays no part.
    """
    X, y, kept = _prepared(model, keep)
    df = model.problem.data.n - model.problem.data.intercept
    factor = GramSchmidt(X, y)
    for j in kept:
        if factor.gains()[j] < 0:
            raise InputError(f"{model.names[j]!r} depends on the other columns that must stay.")
        factor.add(j)
    subsets = {len(kept): np.array(sorted(kept), dtype=np.int64)}
    rss = {len(kept): factor.rss}
    moves = list(_additions(factor, df))
    moves += _deletions(factor, df, len(kept))
    trace = []
    for move in moves:
        size = len(move.subset)
        trace.append(Step(move.action, model.names[move.column], move.t, size, _gcv(model, size, move.rss)))
        if move.rss < rss.get(size, np.inf):
            subsets[size], rss[size] = np.array(sorted(move.subset), dtype=np.int64), move.rss
    return Subsets(model, subsets, rss, tuple(trace))


def _t_statistic(gain: float, rss: float, residual_df: int) -> float:
    """|t| = sqrt(the fall in RSS) / sigma, with sigma from the larger fit."""
    return float(gain / np.sqrt(rss / residual_df + TINY))


def _additions(factor: GramSchmidt, df: int) -> Iterator[Move]:
    """Extend `factor` while an independent column, and a degree of freedom for sigma, are left."""
    while len(factor.chosen) + 1 < df:
        gains = factor.gains()
        j = int(np.argmax(gains))
        if gains[j] < 0:
            return
        factor.add(j)
        t = _t_statistic(gains[j], factor.rss, df - len(factor.chosen))
        yield Move("add", j, t, list(factor.chosen), factor.rss)


def _deletions(factor: GramSchmidt, df: int, staying: int) -> Iterator[Move]:
    """Drop all but the first `staying` columns, by downdating V = R^-1: coef = V z and (X'X)^-1 = V V'."""
    chosen, rss, z = list(factor.chosen), factor.rss, np.array(factor.z)
    if len(chosen) == staying:
        return
    V = scipy.linalg.solve_triangular(np.array(factor.rows)[:, chosen], np.eye(len(chosen)))
    while len(chosen) > staying:
        lengths = np.linalg.norm(V, axis=1)
        gains = np.abs(V @ z) / lengths
        i = staying + int(np.argmin(gains[staying:]))
        t = _t_statistic(gains[i], rss, df - len(chosen))
        q = V[i] / lengths[i]
        V = np.delete(V - np.outer(V @ q, q), i, axis=0)
        rss += float(gains[i] ** 2)
        column = chosen.pop(i)
        yield Move("drop", column, t, list(chosen), rss)


class Nodes(NamedTuple):
    """Subsets of one search depth, a row each: all columns in the bit mask `members` are in the
    fit, and the `free` ones may still be dropped. `inverse` is their part of (X'X)^-1."""

    members: Array
    size: Array
    rss: Array
    free: Array
    coef: Array
    inverse: Array


def best_subset(model: Model, keep: Any = ()) -> Subsets:
    """The subset of least RSS for every size, by branch and bound, for up to 40 independent columns.

    Dropping columns never lowers the RSS, so a subset that is no better than the best known of the
    least size below it closes its whole branch (Furnival and Wilson, 1974).
    """
    p = len(model.names)
    if p > MAX_COLUMNS:
        raise TooLargeError(f"best_subset takes up to {MAX_COLUMNS} columns, and X has {p}. Use stepwise.")
    X, y, kept = _prepared(model, keep)
    root = _root(X, y, kept)
    # The least RSS known for each size, and its subset as a bit mask. Stepwise gives a good start.
    best, masks = np.full(p + 1, np.inf), np.zeros(p + 1, np.int64)
    start = stepwise(model, keep)
    for size, subset in start.subsets.items():
        best[size], masks[size] = start.rss[size], (1 << subset).sum()
    best[p], masks[p] = root.rss[0], root.members[0]
    _search(root, best, masks)

    subsets, rss = {}, {}
    for size in range(len(kept), p + 1):  # the search's own RSS carries the rounding of every downdate
        subsets[size] = np.flatnonzero((masks[size] >> np.arange(p)) & 1)
        columns = X[:, subsets[size]]
        residual = y - columns @ np.linalg.lstsq(columns, y, rcond=None)[0]
        rss[size] = float(residual @ residual)
    return Subsets(model, subsets, rss)


def _root(X: Array, y: Array, kept: list[int]) -> Nodes:
    """The fit on all columns."""
    p = X.shape[1]
    U, d, Vt = np.linalg.svd(X, full_matrices=False)
    if len(d) < p or d[-1] * MAX_CONDITION <= d[0]:
        raise InputError("best_subset needs columns that are far from dependent (condition under 1e5). Use stepwise.")
    free = np.setdiff1d(np.arange(p), kept)
    residual = y - U @ (U.T @ y)
    coef = (U.T @ y / d) @ Vt
    inverse = (Vt.T / d**2) @ Vt
    return Nodes(
        members=np.array([2**p - 1], dtype=np.int64),
        size=np.array([p]),
        rss=np.array([residual @ residual]),
        free=free[None],
        coef=coef[None, free],
        inverse=inverse[np.ix_(free, free)][None],
    )


def _search(root: Nodes, best: Array, masks: Array) -> None:
    """Lower `best` and `masks` in place. Nodes with the same number m of free columns branch together."""
    waiting: list[list[Nodes]] = [[] for _ in best]
    waiting[root.free.shape[1]].append(root)
    while pending := [m for m in range(1, len(waiting)) if waiting[m]]:
        # Branch near the root to fill large batches; clear a full batch near the leaves first, to save memory.
        full = [m for m in pending if sum(len(part.rss) for part in waiting[m]) * m * m > BATCH_ENTRIES]
        m = full[0] if full else pending[-1]
        nodes = Nodes(*map(np.concatenate, zip(*waiting[m], strict=True)))
        waiting[m] = []
        for children in _branch(nodes, best, masks):
            waiting[children.free.shape[1]].append(children)


def _branch(nodes: Nodes, best: Array, masks: Array) -> Iterator[Nodes]:
    """Child i drops the i-th most important free column, and keeps the more important ones for good."""
    count, m = nodes.free.shape
    rows = np.arange(count)[:, None]
    costs = nodes.coef**2 / nodes.inverse[:, np.arange(m), np.arange(m)]  # the rise in RSS if a column is dropped
    order = np.argsort(-costs, axis=1)
    free = nodes.free[rows, order]
    rss = nodes.rss[:, None] + costs[rows, order]
    members = nodes.members[:, None] - (1 << free)
    size = nodes.size - 1

    # The last child has the least RSS, so only it can set a record.
    for k in np.unique(size[rss[:, -1] < best[size]]):
        winner = np.argmin(np.where(size == k, rss[:, -1], np.inf))
        best[k], masks[k] = rss[winner, -1], members[winner, -1]

    # A child is worth branching if its RSS is below the record of some size that it can still shrink to.
    bound = np.maximum.accumulate(np.where(best < np.inf, best, 0)[::-1])[::-1]
    least_size = (nodes.size - m)[:, None] + np.arange(m)
    promising = rss < bound[least_size]
    for i in np.flatnonzero(promising[:, :-1].any(axis=0)):
        live = np.flatnonzero(promising[:, i])
        rest = order[live, i:]
        inverse = nodes.inverse[live[:, None, None], rest[:, :, None], rest[:, None, :]]
        coef = nodes.coef[live[:, None], rest]
        # Dropping the first of these columns is one step of Gaussian elimination.
        multipliers = inverse[:, 1:, 0] / inverse[:, :1, 0]
        inverse = inverse[:, 1:, 1:] - multipliers[:, :, None] * inverse[:, :1, 1:]
        coef = coef[:, 1:] - multipliers * coef[:, :1]
        yield Nodes(members[live, i], size[live], rss[live, i], free[live, i + 1 :], coef, inverse)
