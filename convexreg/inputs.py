"""Turn what callers pass into float arrays, or say what is wrong with it."""

from __future__ import annotations

import itertools
import math
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from convexreg.errors import InputError, TooLargeError

Array: TypeAlias = NDArray[Any]
EPS = 2.0**-52


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def column_names(X: Any) -> tuple[str, ...] | None:
    return tuple(str(name) for name in X.columns) if hasattr(X, "columns") else None


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask.")


def computed(value: Any) -> Any:
    """A Dask collection as the array or frame that it stands for, masks and labels included."""
    return value.compute() if is_dask(value) else value


def place(index: Any, names: tuple[str, ...] | None = None) -> str:
    """Where an entry stands, counting from 0."""
    if len(index) != 2:
        return f"index {', '.join(str(i) for i in index) or 0}"
    return f"row {index[0]}, column {repr(names[index[1]]) if names else index[1]}"


def floats(value: Any, label: str) -> Array:
    """A private copy of `value` as doubles."""
    if type(value) is not np.ndarray:
        value = computed(value)
        require_unmasked(value, label)
        require_no_categories(value, label)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{label} is not a rectangular array: its rows differ in length.") from error
    if array.dtype.kind in "biuf":
        require_memory(8 * array.size, f"A copy of {label}")
        return array.astype(float)
    array = np.asarray(value, dtype=object)
    for index, cell in np.ndenumerate(array):
        if isinstance(cell, str | bytes | complex) or not hasattr(cell, "__float__"):
            where = place(index, column_names(value))
            kind = "text" if isinstance(cell, str) else "a value that is not a real number"
            raise InputError(f"{label} has {kind} at {where}: {cell!r}. Code it as numbers.")
    return array.astype(float)


def require_unmasked(value: Any, label: str) -> None:
    if np.ma.is_masked(value):
        raise InputError(f"{label} has a masked value at {place(np.argwhere(value.mask)[0])}.")


def require_no_categories(value: Any, label: str) -> None:
    """Categories that are coded 1, 2, 3 would otherwise pass for measurements."""
    frame = hasattr(value, "dtypes") and len(value.shape) == 2
    columns = zip(value.columns, value.dtypes, strict=True) if frame else [(None, getattr(value, "dtype", None))]
    for name, dtype in columns:
        if getattr(dtype, "name", "") == "category":
            what = f"{label}'s column {name!r}" if frame else label
            raise InputError(
                f"{what} is categorical. Code it with pandas.get_dummies or, if its values are "
                "measurements, convert it with astype(float)."
            )


def require_same_row_order(**given: Any) -> None:
    """Rows are matched by position, so labels in two different orders are a mistake."""
    labelled = [(name, value.index) for name, value in given.items() if hasattr(value, "iloc")]
    for (first, ours), (second, theirs) in itertools.combinations(labelled, 2):
        if not ours.equals(theirs) and set(ours) == set(theirs):
            raise InputError(f"{first} and {second} have the same row labels in a different order.")


def require_finite(array: Any, label: str, names: tuple[str, ...] | None = None) -> None:
    values = array.data if sp.issparse(array) else array
    if np.isfinite(values).all():
        return
    if sp.issparse(array):
        entries = array.tocoo()
        k = np.argmin(np.isfinite(entries.data))
        index, value = (entries.row[k], entries.col[k]), entries.data[k]
    else:
        index = tuple(np.argwhere(~np.isfinite(array))[0])
        value = array[index]
    kind = "NaN" if np.isnan(value) else "infinity"
    raise InputError(f"{label} has {kind} at {place(index, names)} (counting from 0).")


def vector(value: Any, label: str, size: int | None = None, of: str = "columns") -> Array:
    """A finite, read-only vector; a single column counts as one."""
    array = floats(value, label)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{label} must be one-dimensional, not of shape {array.shape}.")
    if size is not None and len(array) != size:
        raise InputError(f"{label} has {len(array)} entries, but X has {size} {of}.")
    require_finite(array, label)
    return frozen(array)


def is_labelled(value: Any) -> bool:
    """Whether this is a dict, a Series or a frame."""
    return hasattr(value, "items")


def by_name(value: Any, names: tuple[str, ...] | None, label: str, of: str = "the columns of X") -> Any:
    """A Series or a dict with one entry a name, in the order of `names`; anything else as it is.

    The numbers 0, 1, ... label positions. Other labels go by position only if there are no `names`.
    """
    if hasattr(value, "columns") and np.shape(value)[1:] == (1,) and hasattr(value, "iloc"):
        value = value.iloc[:, 0]
    if not is_labelled(value) or np.ndim(value) > 1:
        return value
    keys, values = [key for key, _ in value.items()], [entry for _, entry in value.items()]
    texts = [str(key) for key in keys]
    if texts == list(names or ()):
        return values
    positions = [str(j) for j in range(len(keys))]
    for order in (names or [f"x{j}" for j in positions], positions):
        if sorted(texts) == sorted(order) and len(set(texts)) == len(texts):
            entries = dict(zip(texts, values, strict=True))
            return [entries[name] for name in order]
    if names is None or (set(texts).isdisjoint(names) and keys == list(range(1, len(keys) + 1))):  # as R counts
        return values
    odd = min(set(texts) ^ set(names), default=None)
    fault = "some are repeated" if odd is None else f"{odd!r} is in only one of them"
    raise InputError(f"The labels of {label} are not {of}: {fault}.")


def flag(value: Any, label: str) -> bool:
    if not isinstance(value, bool | int | np.bool_ | np.integer) or value not in (0, 1):
        raise InputError(f"{label} must be True or False, not {value!r}.")
    return bool(value)


def weights(value: Any, label: str, size: int | None = None, of: str = "columns") -> Array:
    array = vector(value, label, size, of)
    if (array < 0).any():
        first = int(np.argmax(array < 0))
        raise InputError(f"{label} must not be negative: index {first} is {array[first]:g}.")
    return array


def matrix(value: Any, label: str = "X") -> Any:
    """A private two-dimensional copy, dense or sparse by columns; a vector is one column."""
    if sp.issparse(value):
        if value.dtype.kind == "c":
            raise InputError(f"{label} has complex values.")
        array = sp.csc_array(value, dtype=float, copy=True)
        array.sum_duplicates()
        return array
    array = floats(value, label)
    if array.ndim not in (1, 2):
        raise InputError(f"{label} must be two-dimensional, not of shape {array.shape}.")
    return frozen(array[:, None] if array.ndim == 1 else array)


def scalar(value: Any, label: str, low: float = 0.0, high: float = math.inf) -> float:
    """One number between `low` and `high`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{label} must be one number, not {value!r}.")
    result = float(value)
    if math.isnan(result):
        raise InputError(f"{label} must be a number, not NaN.")
    if not low <= result <= high:
        bounds = f"be between {low:g} and {high:g}" if high < math.inf else f"be at least {low:g}"
        rule = "not be negative" if (low, high) == (0, math.inf) else bounds
        raise InputError(f"{label} must {rule}; it is {result:g}.")
    return result


def one_of(**given: Any) -> tuple[str, Any]:
    """The name and value of the only argument that is not None."""
    chosen = [(name, value) for name, value in given.items() if value is not None]
    if len(chosen) != 1:
        got = " and ".join(name for name, _ in chosen) or "none"
        raise InputError(f"Give exactly one of {', '.join(f'{n}=' for n in given)} (got {got}).")
    return chosen[0]


def require_memory(size: float, what: str) -> None:
    """Refuse at once what would otherwise end in swapping or a killed process."""
    if size < 2**29:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise TooLargeError(f"{what} needs about {size / 1e9:,.1f} GB of memory; {free / 1e9:.1f} GB is free.")
