"""An answer with its evidence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import numpy as np

from convexreg import inputs
from convexreg.certify.certificate import Certificate
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.source import M
from convexreg.problem.problem import Problem
from convexreg.report import Report, Table, number

MAX_LISTED = 40  # with more columns than this, only the non-zero coefficients are printed


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Report, Generic[M]):
    """The minimiser of  sum_i w_i loss(intercept + x_i'coef, y_i) + lam P(coef),  certified.

    `lam` is the penalty's strength or, equally, the ball's multiplier. `t` is P at the solution,
    so it is below the radius that was asked for when the ball is slack. `point` and `level` are the
    answer as routes hold it; for a plain regression `point` is `coef`.
    """

    model: M
    strength: Any  # a Strength; with several penalties, a dict of them
    point: Array
    level: float
    lam: Any
    solver: str
    certificate: Certificate

    def __post_init__(self) -> None:
        inputs.frozen(self.point)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @property
    def single(self) -> Fit:
        """The fit of a model with one penalty: this one, unless it has several."""
        return self

    @property
    def _problem(self) -> Problem:
        return self.single.model.problem

    @property
    def coef(self) -> Array:
        """An entry for each column of X or, where eta has q columns, a row of q."""
        return self._problem.layout.coef(self.point)

    @property
    def auxiliary(self) -> dict[str, Any]:
        """The value of each further variable, by its name."""
        return self._problem.layout.auxiliary(self.point)

    @cached_property
    def intercept(self) -> Any:
        found = self._problem.intercept_of(self.point, self.level) + 0.0  # never -0.0
        return inputs.frozen(found) if np.ndim(found) else float(found)

    @cached_property
    def t(self) -> float:
        return self._problem.penalty_at(self.point)

    @property
    def s(self) -> float | None:
        """t / P(unpenalised fit); None where that fit does not exist or its P is 0."""
        return None if self.model.full_radius is None else self.t / self.model.full_radius

    @cached_property
    def loss(self) -> float:
        return self._problem.loss_at(self.point, self.level)

    @property
    def objective(self) -> float:
        """loss + lam t in the penalty form, and the loss alone in the ball form."""
        charged = not self.strength.ball and 0 < self.lam < np.inf
        return self.loss + self.lam * self.t if charged else self.loss

    @property
    def active(self) -> Array:
        """The numbers of the columns with a non-zero coefficient."""
        return np.flatnonzero(self.coef.reshape(len(self.coef), -1).any(axis=1))

    @cached_property
    def fitted(self) -> Array:
        """eta = intercept + X coef + offset, for every row."""
        given = self._problem.given
        return inputs.frozen(self._eta(given.rows.X) + (0.0 if given.offset is None else given.offset))

    def predict(self, X: Any = None, *, offset: Any = None, response: bool = False) -> Array:
        """eta = intercept + X coef + offset. With `response`, the probabilities or the Poisson mean instead.

        A frame's columns, and the labels of a row that is a Series or a dict, are matched by name.
        A model with an offset needs one for new rows.
        """
        if X is None and offset is None:
            eta = self.fitted.copy()
        else:
            if offset is not None:
                inputs.require_same_row_order(X=X, offset=offset)
            rows = self._problem.given.rows.X if X is None else self._columns(inputs.computed(X))
            eta = self._with_offset(self._eta(rows), offset)
        if not inputs.flag(response, "response"):
            return eta
        if (mean := self._problem.mean) is None:
            raise InputError("This loss shows no link from eta to the response. Apply your own to predict(X).")
        return mean(eta)

    def _columns(self, X: Any) -> Any:
        """New rows as a matrix, with its columns in the order of `coef`."""
        names, p = self._problem.given.labels, len(self.coef)
        if hasattr(X, "columns"):
            X = _named_columns(X, names)
        elif isinstance(X, list | tuple) and any(map(inputs.is_labelled, X)):
            X = [_named_entries(row, names) for row in X]
        elif inputs.is_labelled(X):
            # With one coefficient a Series is a column, unless it holds that column's name.
            if p > 1 or (names and names[0] in X.keys()):
                X = [_named_entries(X, names)]
        matrix = inputs.matrix(X)
        if p > 1 and np.ndim(X) == 1:
            matrix = matrix.T
        if matrix.shape[1] != p:
            raise InputError(f"X has {matrix.shape[1]} columns, but the fit has {p}.")
        inputs.require_finite(matrix, "X", names)
        return matrix

    def _eta(self, X: Any) -> Array:
        problem = self._problem
        if problem.layout.is_stacked:
            return X @ self.coef + self.intercept
        return problem.data.predict(X, self.coef) + (problem.origin.offset + self.level) + problem.origin.anchor

    def _with_offset(self, eta: Array, offset: Any) -> Array:
        if (offset is None) != (self._problem.given.offset is None):
            has, advice = ("an", "Pass offset= for these rows") if offset is None else ("no", "Add it yourself")
            raise InputError(f"The model was fitted with {has} offset. {advice}.")
        if offset is None:
            return eta
        offset = inputs.by_row(np.full(eta.shape, offset) if np.isscalar(offset) else offset, "offset", len(eta))
        if offset.shape != eta.shape:
            raise InputError(f"offset must have the shape of eta, {eta.shape}.")
        return eta + offset

    def _heading(self) -> Iterator[str | Table]:
        yield f"lam = {number(self.lam)}   t = {number(self.t)}   loss = {number(self.loss)}"

    def _parts(self) -> Iterator[str | Table]:
        certificate, given = self.certificate, self._problem.given
        yield from self._heading()
        names, table = given.names, self.coef.reshape(given.p, -1).tolist()
        shown = range(len(names)) if len(names) <= MAX_LISTED else self.active
        rows = [(names[j], *table[j]) for j in shown]
        if self._problem.has_intercept:
            rows.insert(0, ("(intercept)", *np.ravel(self.intercept).tolist()))
        yield Table(("column", *(given.task_names(len(table[0])) if self.coef.ndim > 1 else ["coef"])), rows)
        if len(shown) < len(names):
            yield f"The other {len(names) - len(shown)} coefficients are zero."
        verdict = "Certified" if certificate.ok else f"NOT certified. {certificate.reason} Route"
        yield (
            f"{verdict} ({self.solver}): largest KKT residual {certificate.worst:.1e}, "
            f"tolerance {certificate.stationarity.tolerance:.0e}."
        )
        yield from certificate.caveats()


def _named_columns(frame: Any, names: tuple[str, ...] | None) -> Any:
    """The columns of `frame` that have these names, in this order."""
    given = inputs.column_names(frame)
    if not names or not given or names == given:
        return frame
    positions = {name: j for j, name in enumerate(given)}
    counts = Counter(given) + Counter(names)
    for name in names:
        if name not in positions:
            raise InputError(f"X lacks the column {name!r}.")
        if counts[name] > 2:
            raise InputError(f"The column name {name!r} is repeated, so the columns cannot be matched by name.")
    wanted = [positions[name] for name in names]
    if isinstance(frame, np.ndarray):
        return frame[:, wanted]
    labels = list(frame.columns)
    return frame[[labels[j] for j in wanted]]


def _named_entries(row: Any, names: tuple[str, ...] | None) -> Any:
    """The entries of one row that have these names, in this order."""
    if names and hasattr(row, "items"):
        known = set(names)
        wanted = [(name, value) for name, value in row.items() if str(name) in known]
        if len(wanted) == len(dict(wanted)) == len(names):  # the row may hold further entries, such as y
            row = dict(wanted)
    return inputs.by_name(row, names, "X")
