"""For solver authors' test suites."""

from __future__ import annotations

from typing import Any

from convexreg.model.model import Model
from convexreg.verify.audit.audit import DEFAULT_TOL, audit


def assert_optimal(
    model: Model, coef: Any, *, intercept: Any = None, lam: Any = None, t: Any = None, tol: float = DEFAULT_TOL
) -> None:
    """Raise AssertionError, with the audit as its message, unless `coef` is optimal to `tol`."""
    __tracebackhide__ = True
    report = audit(model, coef, intercept=intercept, lam=lam, t=t, tol=tol)
    if not report.optimal:
        raise AssertionError(str(report))
