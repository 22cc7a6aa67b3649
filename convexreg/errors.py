"""What can go wrong, by cause."""

from __future__ import annotations

from typing import Any


class InputError(ValueError):
    """The data, a declaration or an argument cannot be used as given."""


class InfeasibleError(InputError):
    """No coefficients meet the constraints."""


class UnboundedError(InputError):
    """The objective keeps falling, so no coefficients minimise it."""


class TooLargeError(InputError):
    """The problem is past a stated limit."""


class CertificationError(RuntimeError):
    """No route gave a certified answer. `fit` holds the best one, if there was any."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class AccuracyWarning(UserWarning):
    """The fit is certified, but the data leave its coefficients poorly determined."""
