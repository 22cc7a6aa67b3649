"""Embedded data. Each function returns (X, y), and X keeps its column names in `X.columns`."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

import numpy as np

from convexreg.inputs import Array

__all__ = ["diabetes", "hospital", "longley"]


class Named(np.ndarray):
    """A NumPy array with column names. Arrays derived from it have none, so none can be stale."""

    columns: tuple[str, ...]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


def named(X: Array, columns: Any) -> Named:
    array = X.view(Named)
    array.columns = tuple(columns)
    return array


def _read(name: str, skip: int = 0) -> tuple[Named, Array]:
    header, *lines = (files(__name__) / f"{name}.csv").read_text("ascii").splitlines()
    table = np.loadtxt(lines, delimiter=",")
    return named(table[:, skip:-1].copy(), header.split(",")[skip:-1]), table[:, -1].copy()


def hospital() -> tuple[Named, Array]:
    """expos, days, pop, length -> hours, for 17 US naval hospitals.

    From R. H. Myers, Classical and Modern Regression with Applications. `days` in row 15 is
    12446.3, as in the WPI report; other transcriptions have 12446.33.
    """
    return _read("hospital", skip=1)


def diabetes() -> tuple[Named, Array]:
    """Ten baseline measurements -> disease progression, for 442 patients, unscaled.

    From Efron, Hastie, Johnstone and Tibshirani (2004), as shipped with scikit-learn.
    """
    return _read("diabetes")


def longley() -> tuple[Named, Array]:
    """Six nearly collinear series -> US employment, 1947 to 1962.

    From Longley (1967), public domain, as shipped with statsmodels.
    """
    return _read("longley")
