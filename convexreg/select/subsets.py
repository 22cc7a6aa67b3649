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
from convexreg.routes import given
from convexreg.select.criteria import gcv_score

MAX_COLUMNS = 40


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
        data = self.model.problem.data
        return {k: float(gcv_score(np.array(rss), k + data.intercept, data.n)) for k, rss in self.rss.items()}

    @cached_property
    def fits(self) -> list[Fit | None]:
        """`fits[k]` has k columns, and zeros elsewhere; None for sizes below those that must stay."""
        return [self._fit(k) if k in self.subsets else None for k in range(max(self.subsets) + 1)]

    @cached_property
    def fit(self) -> Fit:
        """The fit with the least GCV."""
        scores = self.gcv
        return self._fit(min(scores, key=lambda k: scores[k]))

    def _fit(self, size: int) -> Fit:
        data, columns = self.model.problem.data, self.subsets[size]
        coef, plain = np.zeros(data.p), self.model.replace(penalty=None, standardize=False)
        if size == data.p:
            return plain.solve()
        if size:
            coef[columns] = Model.of(plain.problem.changed(data=plain.problem.given.narrowed(columns))).solve().coef
        model = plain.replace(constraints=ZeroAt(np.setdiff1d(np.arange(data.p), columns)))
        answer = given.judged(model.problem, UNPENALISED, Solution(coef, route="reference"))
        return model.accept(answer, UNPENALISED)

    def _parts(self) -> Iterator[str | Table]:
        if self.trace:
            yield Table(Step._fields, self.trace)
        names, scores = self.model.names, self.gcv
        rows = [(k, self.rss[k], scores[k], ", ".join(names[j] for j in subset)) for k, subset in self.subsets.items()]
        yield Table(("size", "RSS", "GCV", "columns"), rows)
        yield f"GCV is least with {min(scores, key=lambda k: scores[k])} columns."


def _prepared(model: Model, keep: Any) -> tuple[Array, Array, list[int]]:
    """X at unit column length, y, and the columns that must stay."""
    problem, names = model.problem, model.names
    if not problem.squared or problem.constraints:
        raise InputError("Subset selection needs squared loss and no constraints.")
    kept = [keep] if isinstance(keep, str) else list(keep)
    if unknown := [k for k in kept if k not in names and k not in range(len(names))]:
        raise InputError(f"keep names {unknown[0]!r}, which is no column of X.")
    design, y = problem.data.compressed
    X = design.dense() / np.where(problem.data.norms > 0, problem.data.norms, 1)
    return X, y, list(dict.fromkeys(names.index(k) if k in names else int(k) for k in kept))


def stepwise(model: Model, keep: Any = ()) -> Subsets:
    """Add the column of largest |t| until none is left, then drop the one of least |t| until only
    `keep` is left. The least GCV on the way wins. The model's penalty plays no part.
    """
    (X, y, kept), data = _prepared(model, keep), model.problem.data
    free, trace = data.n - data.intercept, []
    chosen: list[int] = []
    subsets: dict[int, Array] = {}
    least: dict[int, float] = {}

    def record(rss: Any, action: str = "", j: int = 0, t: float = 0.0) -> None:
        k = len(chosen)
        if rss < least.get(k, np.inf):
            subsets[k], least[k] = np.array(sorted(chosen), dtype=np.int64), float(rss)
        if action:
            trace.append(
                Step(action, model.names[j], float(t), k, float(gcv_score(np.array(rss), k + data.intercept, data.n)))
            )

    # Addition is Gram-Schmidt: `rest` and r are X and y with the chosen columns projected out.
    rest, r = X.copy(), y.copy()
    R: list[Any] = []
    z: list[Any] = []
    while True:
        if len(chosen) == len(kept):
            record(r @ r)
        lengths = np.linalg.norm(rest, axis=0)
        gains = np.where(lengths > 1e-9, np.abs(r @ rest) / (lengths + 1e-300), -1.0)
        j = kept[len(chosen)] if len(chosen) < len(kept) else int(np.argmax(gains))
        if gains[j] < 0 and len(chosen) < len(kept):
            raise InputError(f"{model.names[j]!r} depends on the other columns that must stay.")
        if gains[j] < 0 or (len(chosen) >= len(kept) and len(chosen) + 1 >= free):
            break
        q = rest[:, j] / lengths[j]
        R, z, chosen = [*R, q @ rest], [*z, q @ r], [*chosen, j]
        rest, r = rest - np.outer(q, R[-1]), r - z[-1] * q
        if len(chosen) > len(kept):
            record(r @ r, "add", j, gains[j] / np.sqrt(r @ r / (free - len(chosen)) + 1e-300))
    # Deletion downdates the inverse of the triangular factor: with V = R^-1, (X'X)^-1 = V V'.
    k, rss = len(chosen), r @ r
    V = scipy.linalg.solve_triangular(np.array(R)[:, chosen], np.eye(k)) if k else np.zeros((0, 0))
    fitted = np.array(z)
    while len(chosen) > len(kept):
        lengths = np.linalg.norm(V, axis=1)
        losses = np.abs(V @ fitted) / lengths
        i = len(kept) + int(np.argmin(losses[len(kept) :]))
        t, q = losses[i] / np.sqrt(rss / (free - len(chosen)) + 1e-300), V[i] / lengths[i]
        V, rss = np.delete(V - np.outer(V @ q, q), i, axis=0), rss + losses[i] ** 2
        record(rss, "drop", chosen.pop(i), t)
    return Subsets(model, dict(sorted(subsets.items())), dict(sorted(least.items())), tuple(trace))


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
    U, d, Vt = np.linalg.svd(X, full_matrices=False)
    if len(d) < p or d[-1] < 1e-5 * d[0]:
        raise InputError("best_subset needs columns that are far from dependent (condition under 1e5). Use stepwise.")
    best, masks, start = np.full(p + 1, np.inf), np.zeros(p + 1, np.int64), stepwise(model, keep)
    for k, subset in start.subsets.items():
        best[k], masks[k] = start.rss[k], (1 << subset).sum()
    free, residual = np.setdiff1d(np.arange(p), kept), y - U @ (U.T @ y)
    best[p], masks[p] = residual @ residual, 2**p - 1
    inverse = ((Vt.T / d**2) @ Vt)[np.ix_(free, free)]
    root = Nodes(masks[[p]], np.array([p]), best[[p]], free[None], ((U.T @ y / d) @ Vt)[None, free], inverse[None])
    waiting: list[list[Nodes]] = [[] for _ in range(p + 1)]
    waiting[len(free)].append(root)
    while depths := [m for m in range(1, p + 1) if waiting[m]]:
        crowded = [m for m in depths if sum(len(part.rss) for part in waiting[m]) * m * m > 2e5]
        m = crowded[0] if crowded else depths[-1]  # large batches for speed, small depths first for memory
        nodes, waiting[m] = Nodes(*map(np.concatenate, zip(*waiting[m], strict=True))), []
        for children in _branch(nodes, best, masks):
            waiting[children.free.shape[1]].append(children)
    subsets = {k: np.flatnonzero(masks[k] >> np.arange(p) & 1) for k in range(len(kept), p + 1)}
    exact = {k: y - X[:, s] @ np.linalg.lstsq(X[:, s], y, rcond=None)[0] for k, s in subsets.items()}
    return Subsets(model, subsets, {k: float(r @ r) for k, r in exact.items()})


def _branch(nodes: Nodes, best: Array, masks: Array) -> Iterator[Nodes]:
    """Child i drops the i-th most important free column, and keeps the more important ones for good."""
    count, m = nodes.free.shape
    rows = np.arange(count)[:, None]
    costs = nodes.coef**2 / nodes.inverse[:, np.arange(m), np.arange(m)]
    order = np.argsort(-costs, axis=1)
    rss, free = nodes.rss[:, None] + costs[rows, order], nodes.free[rows, order]
    members, size = nodes.members[:, None] - (1 << free), nodes.size - 1
    for k in np.unique(size[rss[:, -1] < best[size]]):
        winner = np.argmin(np.where(size == k, rss[:, -1], np.inf))
        best[k], masks[k] = rss[winner, -1], members[winner, -1]
    bound = np.maximum.accumulate(np.where(best < np.inf, best, 0)[::-1])[::-1]
    open_ = rss < bound[(nodes.size - m)[:, None] + np.arange(m)]
    for i in np.flatnonzero(open_[:, :-1].any(axis=0)):
        live = np.flatnonzero(open_[:, i])
        rest = order[live, i:]
        block, coef = (
            nodes.inverse[live[:, None, None], rest[:, :, None], rest[:, None, :]],
            nodes.coef[live[:, None], rest],
        )
        pull = block[:, 1:, 0] / block[:, :1, 0]
        inverse = block[:, 1:, 1:] - pull[:, :, None] * block[:, :1, 1:]
        yield Nodes(
            members[live, i], size[live], rss[live, i], free[live, i + 1 :], coef[:, 1:] - pull * coef[:, :1], inverse
        )
