"""The linear map from (coef, level) to what the loss sees, and its adjoint."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.design import Design


class Predictor(NamedTuple):
    """eta = design coef / root + level, where `root` undoes the weights that the design holds.

    Squared loss sees the weighted, centred fit itself: `root` is None, and the level stands apart.
    """

    design: Design
    root: Array | None
    intercept: bool

    def __call__(self, coefs: Array, levels: Any) -> tuple[Array, Array]:
        """eta, and the size of its terms."""
        fit, terms = self.design.predict_with_terms(coefs)
        if self.root is None:
            return fit, terms
        return fit / self.root + levels, terms / self.root + np.abs(levels)

    def adjoint(self, theta: Array) -> Array:
        """The gradient in the coefficients, from the gradient in eta."""
        return self.design.correlate(theta if self.root is None else theta / self.root)

    def adjoint_terms(self, sizes: Array, columns: Array) -> Array:
        """The size of that gradient's terms in some columns, and 0 in the others."""
        return self.design.correlate_sizes(sizes if self.root is None else sizes / self.root, columns)
