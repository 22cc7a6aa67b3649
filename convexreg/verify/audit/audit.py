"""Audit anybody's answer, from the data and the coefficients alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convexreg import duals, inputs
from convexreg.model.model import Model
from convexreg.report import Report, Table
from convexreg.verify.audit import causes, tolerance
from convexreg.verify.audit.causes import Cause
from convexreg.verify.audit.measures import Measures


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Measures, Report):
    """The measures of an answer, with the cause of any failure."""

    @cached_property
    def _diagnosis(self) -> tuple[Cause, str]:
        return causes.diagnose(self)

    @property
    def cause(self) -> Cause:
        return Cause.none if self.optimal else self._diagnosis[0]

    @property
    def explanation(self) -> str:
        words = (
            f"The answer is {'' if self.optimal else 'not '}optimal at {self.strength}, to a tolerance of {self.tol:g}."
        )
        words += "" if self.optimal else f" {self._diagnosis[1]}"
        return words + (" The solution is not unique, and any optimal one is accepted." if self.unique is False else "")

    def _parts(self) -> Iterator[str | Table]:
        yield self.explanation
        measures = {
            "cause": str(self.cause),
            "KKT violation": f"{self.violation:.1e}",
            "suboptimality": f"{self.suboptimality:.1e}",
        }
        measures |= {"distance to the optimum": f"{self.distance:.1e}", "implied lam": f"{self.implied_lam:.8g}"}
        yield Table(("measure", "value"), measures.items())
        notes = dict.fromkeys(self.wrong_zeros, "wrong zero") | dict.fromkeys(self.wrong_nonzeros, "wrong non-zero")
        spans = self._bounds[:, 0] < self._bounds[:, 1]
        notes |= {j: "from {:.8g} to {:.8g}".format(*self._bounds[j]) for j in np.flatnonzero(spans)}
        if shown := sorted({*self.broken, *notes}, key=lambda j: -self.violations[j]):
            rows = [
                (self.model.names[j], self.coef[j], self.optimum.coef[j], f"{self.violations[j]:.1e}", notes.get(j, ""))
                for j in shown
            ]
            yield Table(("column", "given", "optimum", "violation", ""), rows, 20)


def audit(
    model: Model, coef: Any, *, intercept: Any = None, lam: Any = None, t: Any = None, tol: float = 1e-4
) -> Audit:
    """max_j |KKT violation_j| / |gradient of the penalty| <= tol, and if not, why not.

    Coefficients that were printed to a few digits or held in float32 are judged by the best point
    that rounds to them. Without `intercept`, the best one is taken.
    """
    coef, intercept = duals.aligned(model, coef, intercept)
    strength, tol = model.strength(lam, t), inputs.scalar(tol, "tol", 0, 1)
    coef = inputs.vector(coef, "coef", len(model.names))
    intercept = None if intercept is None else inputs.scalar(np.asarray(intercept).item(), "intercept", -1e300, 1e300)
    _, found = tolerance.unrounded(model, coef, strength, tol)
    optimal = found.worst <= tol and tolerance.intercept_fits(model, coef, intercept, tol)
    return Audit(model, coef, intercept, strength, tol, bool(optimal), found.worst, found.violations, found.certificate)
