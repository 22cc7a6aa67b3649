"""The reasons why an answer may not be optimal."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    none = "none"
    not_converged = "not_converged"
    other_lambda = "other_lambda"
    other_l1_ratio = "other_l1_ratio"
    standardization = "standardization"
    intercept_omitted = "intercept_omitted"
    intercept_added = "intercept_added"
    intercept_penalized = "intercept_penalized"
    wrong_intercept = "wrong_intercept"
    weights_ignored = "weights_ignored"
    sign_constraint = "sign_constraint"
    refitted = "refitted"
    rescaled = "rescaled"
    infeasible = "infeasible"
    unknown = "unknown"


class Diagnosis(NamedTuple):
    cause: Cause
    words: str
