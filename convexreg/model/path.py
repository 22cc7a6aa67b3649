"""Certified fits along a range of strengths."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import numpy as np

from convexreg import inputs
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.source import M
from convexreg.report import Report, Table

MAX_LISTED = 6  # with more columns than this, a table counts the non-zero coefficients instead


@dataclass(frozen=True, eq=False, repr=False)
class Path(Report, Generic[M]):
    """Fits at `lams`, one to a row of `coefs`; `residuals` holds each one's largest KKT residual."""

    model: M
    lams: Array
    points: Array  # as routes hold them; for a plain regression they are `coefs`
    levels: Array
    residuals: Array
    complete: bool = False  # whether the points are all the knots

    def __post_init__(self) -> None:
        for array in (self.lams, self.points, self.levels, self.residuals):
            inputs.frozen(array)

    def __len__(self) -> int:
        return len(self.lams)

    @property
    def coefs(self) -> Array:
        return self.model.problem.layout.coef(self.points)

    @cached_property
    def ts(self) -> Array:
        return inputs.frozen(self.model.problem.penalty_at(self.points))

    @cached_property
    def intercepts(self) -> Array:
        return inputs.frozen(self.model.problem.intercept_of(self.points, self.levels) + 0.0)  # never -0.0

    @cached_property
    def knots(self) -> Array | None:
        """Each lam > 0 at which the active set changes, falling; None where they are not known exactly."""
        if self.complete:
            return self.lams[self.lams > 0]
        whole = self.model.path() if self.model.problem.has_knots else self
        return whole.knots if whole.complete else None

    def at(self, *, lam: Any = None, t: Any = None, s: Any = None) -> Fit:
        """The fit at any strength, on or between the points. It is solved, not interpolated."""
        return self.model.solve(lam=lam, t=t, s=s)

    def events(self) -> list[str]:
        """Which columns enter (+) and leave (-) at each knot, as lam falls through it."""
        names, active = self.model.problem.data.names, self.coefs != 0
        # A column that enters or leaves at a knot is zero there, and not zero at the next or the last one.
        leaves = ~active & np.vstack([active[:1], active[:-1]])
        enters = ~active & np.vstack([active[1:], active[-1:]])
        events = []
        for leaving, entering in zip(leaves, enters, strict=True):
            words = [f"-{names[j]}" for j in np.flatnonzero(leaving)]
            words += [f"+{names[j]}" for j in np.flatnonzero(entering)]
            events.append(" ".join(words))
        return events

    def _parts(self) -> Iterator[str | Table]:
        yield f"{len(self)} certified fits; largest KKT residual {self.residuals.max():.1e}."
        names = self.model.problem.given.names
        columns: list[tuple[str, Any]] = [("lam", self.lams), ("t", self.ts)]
        if len(names) <= MAX_LISTED and self.coefs.ndim == 2:
            columns += zip(names, self.coefs.T, strict=True)
        else:
            columns.append(("non-zero", np.count_nonzero(self.coefs.reshape(len(self), -1), axis=1)))
        if self.complete:
            columns.append(("change", self.events()))
        header, values = zip(*columns, strict=True)
        yield Table(header, list(zip(*values, strict=True)))
