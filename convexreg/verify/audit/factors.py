"""The factors by which packages' strengths differ."""

from __future__ import annotations

import math
from typing import NamedTuple

from convexreg.conventions.r_packages import deviation_of_y
from convexreg.model.model import Model

DISTINCT_DIGITS = 12  # factors that agree this far, as 2n and 2W may, go by the first name


class Factor(NamedTuple):
    name: str
    value: float
    note: str = ""

    def __str__(self) -> str:
        return f"{self.name}, {self.note}" if self.note else self.name

    @property
    def reciprocal(self) -> Factor:
        name = f"1/({self.name})" if len(self.name) > 1 else f"1/{self.name}"
        return Factor(name, 1 / self.value)


def _factors(model: Model) -> list[Factor]:
    data = model.problem.data
    n, W, sd = data.n, data.total, deviation_of_y(data)
    factors = [
        Factor("2", 2, "the convention with RSS/2, as in lars"),
        Factor("2n", 2 * n, "scikit-learn's convention and glmnet's"),
        Factor("n", n, "the convention with a mean loss"),
        Factor("2W", 2 * W, "scikit-learn's convention with weights that sum to W"),
        Factor("W", W),
        Factor("sd(y)", sd),
        Factor("2 sqrt(n)", 2 * n**0.5, "lars's convention for unit-length columns"),
        Factor("sqrt(n)", n**0.5),
        Factor("2n sd(y)", 2 * n * sd),
        Factor("n/sd(y)", n / sd, "glmnet's convention for ridge"),
        Factor("2n/sd(y)", 2 * n / sd),
        Factor("2 sqrt(n(n-1))", 2 * (n * (n - 1)) ** 0.5),
        Factor("sqrt(n/(n-1))", (n / max(n - 1, 1)) ** 0.5),
        Factor("n/2", n / 2),
    ]
    factors = [factor for factor in factors if factor.value not in (0, 1)]
    return factors + [factor.reciprocal for factor in factors]


def known_factor(model: Model, ratio: float, within: float) -> Factor | None:
    """The factor f with |ratio / f - 1| <= within, if there is one."""

    def distance(factor: Factor) -> float:
        return round(abs(math.log(ratio / factor.value)), DISTINCT_DIGITS)

    nearest = min(_factors(model), key=distance)
    return nearest if abs(ratio / nearest.value - 1) <= within else None
