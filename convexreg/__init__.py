"""Regression declared in cvxpy, with KKT multipliers and a certificate for every answer."""

from importlib import import_module
from typing import Any

from convexreg import closed_form, conventions, datasets, duals, exact, inference, losses, penalties, select, testing
from convexreg.certify.certificate import Certificate
from convexreg.errors import (
    AccuracyWarning,
    CertificationError,
    InfeasibleError,
    InputError,
    TooLargeError,
    UnboundedError,
)
from convexreg.model.catalogue import (
    adaptive_elastic_net,
    adaptive_lasso,
    elastic_net,
    fused_lasso,
    generalized_lasso,
    group_lasso,
    group_sqrt_lasso,
    lasso,
    multitask_lasso,
    nonneg_lasso,
    ols,
    ridge,
    slope,
    sparse_group_lasso,
    sqrt_lasso,
    trend_filter,
)
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.model.path import Path
from convexreg.nonconvex import mcp, scad
from convexreg.plain.refine import refine
from convexreg.verify.audit.audit import audit
from convexreg.verify.audit.causes import Cause
from convexreg.verify.audit.conformance import check_solver
from convexreg.verify.audit.estimators import audit_estimator
from convexreg.verify.crosscheck import crosscheck
from convexreg.verify.falsify.search import falsify, falsify_claim

__all__ = [
    "AccuracyWarning",
    "Cause",
    "Certificate",
    "CertificationError",
    "Fit",
    "InfeasibleError",
    "InputError",
    "Model",
    "Path",
    "TooLargeError",
    "UnboundedError",
    "adaptive_elastic_net",
    "adaptive_lasso",
    "audit",
    "audit_estimator",
    "check_solver",
    "closed_form",
    "conventions",
    "crosscheck",
    "datasets",
    "duals",
    "elastic_net",
    "exact",
    "falsify",
    "falsify_claim",
    "fused_lasso",
    "generalized_lasso",
    "group_lasso",
    "group_sqrt_lasso",
    "inference",
    "lasso",
    "losses",
    "mcp",
    "multitask_lasso",
    "nonneg_lasso",
    "ols",
    "penalties",
    "refine",
    "ridge",
    "scad",
    "select",
    "slope",
    "sparse_group_lasso",
    "sqrt_lasso",
    "testing",
    "trend_filter",
]


def __getattr__(name: str) -> Any:
    """`plot` and `sklearn` need extras, so they load on first use."""
    if name not in ("plot", "sklearn"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
