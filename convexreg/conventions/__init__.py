"""Other packages' parameters, as a Model and its lam, and back.

Each convention is one function that takes the package's own parameters with its own defaults,
and has its inverse beside it. Write `lambda_` for R's `lambda`, and `_` for a dot. W is the sum
of the weights.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from convexreg import inputs
from convexreg.conventions import python_packages, r_packages
from convexreg.conventions.python_packages import sklearn, sklearn_logistic, sklearn_ridge, statsmodels
from convexreg.conventions.r_packages import gglasso, glmnet, lars, lasso2, lm_ridge
from convexreg.conventions.translation import CannotState, Translation, same_loss_and_constraints
from convexreg.errors import InputError
from convexreg.model.model import Model

__all__ = ["CONVENTIONS", "from_model", "to_model"]

CONVENTIONS: dict[str, Callable[..., Translation]] = {
    "sklearn": sklearn,
    "sklearn_ridge": sklearn_ridge,
    "sklearn_logistic": sklearn_logistic,
    "statsmodels": statsmodels,
    "glmnet": glmnet,
    "lars": lars,
    "lasso2": lasso2,
    "lm_ridge": lm_ridge,
    "gglasso": gglasso,
    "celer": sklearn,
    "skglm": sklearn,
    "scikit_learn": sklearn,
    "mass": lm_ridge,
    "l1ce": lasso2,
}
INVERSES = python_packages.INVERSES | r_packages.INVERSES


def lookup(convention: str) -> Callable[..., Translation]:
    name = str(convention).lower().replace("-", "_").replace(".", "_")
    if name not in CONVENTIONS:
        raise InputError(f"Unknown convention {convention!r}; the choices are {', '.join(CONVENTIONS)}.")
    return CONVENTIONS[name]


def parameters(convention: str) -> list[str]:
    """The names that a convention takes. The first is its strength."""
    return list(inspect.signature(lookup(convention)).parameters)[2:]


def to_model(convention: str, X: Any, y: Any, **params: Any) -> Translation:
    """(model, lam) for what the package solves when it is given `params`.

    >>> to_model("sklearn", [[0], [1], [3]], [1, 2, 2], alpha=0.5).lam  # 2 n alpha
    3.0
    """
    params = {_python_name(name): value for name, value in params.items()}
    translate = lookup(convention)
    try:
        inspect.signature(translate).bind(X, y, **params)
    except TypeError as error:
        raise InputError(f"{convention} takes {', '.join(parameters(convention))}: {error}.") from None
    return translate(X, y, **params)


def _python_name(name: str) -> str:
    return "lambda_" if name == "lambda" else name.replace(".", "_")


def from_model(convention: str, model: Model, lam: float) -> dict[str, Any]:
    """`params` such that to_model(convention, X, y, **params) states the same problem as (model, lam).

    Raises InputError if the package cannot state that problem.
    """
    ours = Translation(model, inputs.scalar(lam, "lam"))
    translate = lookup(convention)
    if not model.problem.layout.is_plain or model.offset is not None or model.problem.stated.several:
        raise _refusal(convention)
    inverse = INVERSES[translate]
    try:
        proposed = inverse.propose(*ours)
    except CannotState:
        raise _refusal(convention) from None
    params = {name: value for name, value in proposed.items() if value is not None}

    # An inverse only proposes. The way back shows whether the package would solve our problem.
    theirs = translate(model.X, model.y, **params)
    if not (same_loss_and_constraints(theirs.model, model) and inverse.same_penalty(theirs, ours)):
        raise _refusal(convention)
    return params


def _refusal(convention: str) -> InputError:
    names = ", ".join(parameters(convention))
    return InputError(
        f"{convention} cannot state this model: no setting of {names} gives its loss, penalty and scaling."
    )
