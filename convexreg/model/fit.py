"""An answer with its evidence."""

from __future__ import annotations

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
from convexreg.problem.solution import Strength
from convexreg.report import Report, Table, number


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Report, Generic[M]):
    """The minimiser of  sum_i w_i loss(intercept + x_i'coef, y_i) + lam P(coef),  certified.

    `lam` is the penalty's strength or, equally, the ball's multiplier. `t` is P at the solution,
    so it is below the radius that was asked for when the ball is slack.
    """

    model: M
    strength: Strength
    coef: Array
    level: float
    lam: float
    solver: str
    certificate: Certificate

    def __post_init__(self) -> None:
        inputs.frozen(self.coef)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    @cached_property
    def intercept(self) -> float:
        return (
            float(self.model.problem.intercept_of(self.coef, self.level)) if self.model.problem.data.intercept else 0.0
        )

    @cached_property
    def t(self) -> float:
        return self.model.problem.penalty_at(self.coef)

    @property
    def s(self) -> float | None:
        """t / P(unpenalised fit); None where that fit does not exist or its P is 0."""
        return None if self.model.full_radius is None else self.t / self.model.full_radius

    @cached_property
    def loss(self) -> float:
        return self.model.problem.loss_at(self.coef, self.level)

    @property
    def objective(self) -> float:
        """loss + lam t in the penalty form, and the loss alone in the ball form."""
        charged = not self.strength.ball and 0 < self.lam < np.inf
        return self.loss + self.lam * self.t if charged else self.loss

    @property
    def active(self) -> Array:
        """The numbers of the columns with a non-zero coefficient."""
        return np.flatnonzero(self.coef)

    @cached_property
    def fitted(self) -> Array:
        """eta = intercept + X coef, for every row."""
        return inputs.frozen(self._eta(self.model.problem.given.rows.X))

    def predict(self, X: Any = None, *, response: bool = False) -> Array:
        """eta = intercept + X coef. With `response`, the probability or the Poisson mean instead.

        A frame's columns, or the labels of a Series that holds one row, are matched by name.
        """
        eta = self.fitted.copy() if X is None else self._eta(self._columns(inputs.computed(X)))
        if not inputs.flag(response, "response"):
            return eta
        if (mean := self.model.problem.mean) is None:
            raise InputError("This loss shows no link from eta to the response. Apply your own to predict(X).")
        return mean(eta)

    def _columns(self, X: Any) -> Any:
        known, given, p = self.model.problem.data.labels, inputs.column_names(X), len(self.coef)
        if given is None and inputs.is_labelled(X) and (p > 1 or (known and known[0] in X.keys())):
            wanted = {name: value for name, value in X.items() if str(name) in (known or ())}
            X = np.reshape(inputs.floats(inputs.by_name(wanted if len(wanted) == p else X, known, "X"), "X"), (1, -1))
        if known and given and known != given:
            if missing := [name for name in known if name not in given]:
                raise InputError(f"X lacks the column {missing[0]!r}.")
            X = X[[X.columns[given.index(name)] for name in known]]
        matrix = inputs.matrix(X)
        matrix = matrix.T if np.ndim(X) == 1 and p > 1 else matrix
        if matrix.shape[1] != p:
            raise InputError(f"X has {matrix.shape[1]} columns, but the fit has {p}.")
        inputs.require_finite(matrix, "X", known)
        return matrix

    def _eta(self, X: Any) -> Array:
        origin = self.model.problem.origin
        return self.model.problem.data.predict(X, self.coef) + (origin.offset + self.level) + origin.anchor

    def _parts(self) -> Iterator[str | Table]:
        certificate, names = self.certificate, self.model.problem.data.names
        yield f"lam = {number(self.lam)}   t = {number(self.t)}   loss = {number(self.loss)}"
        shown = range(len(names)) if len(names) <= 40 else self.active
        rows = [("(intercept)", self.intercept)] * self.model.problem.data.intercept
        yield Table(("column", "coef"), rows + [(names[j], float(self.coef[j])) for j in shown])
        if len(shown) < len(names):
            yield f"The other {len(names) - len(shown)} coefficients are zero."
        verdict = "Certified" if certificate.ok else f"NOT certified. {certificate.reason} Route"
        yield (
            f"{verdict} ({self.solver}): largest KKT residual {certificate.worst:.1e}, "
            f"tolerance {certificate.stationarity.tolerance:.0e}."
        )
        yield from certificate.caveats()
