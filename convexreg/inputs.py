"""Turn what callers pass into float arrays, or say what is wrong with it."""

from __future__ import annotations

import itertools
import math
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from convexreg.errors import InputError
from convexreg.memory import require_memory

Array: TypeAlias = NDArray[Any]
EPS = 2.0**-52
SHUFFLES = ("diskshuffle", "shuffle-transfer", "hash-join")  # Dask's names for them, alone and on a cluster


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def column_names(X: Any) -> tuple[str, ...] | None:
    """The names of a frame's columns, or the labels of the first of a list of labelled rows."""
    if hasattr(X, "columns"):
        return tuple(str(name) for name in X.columns)
    if isinstance(X, list | tuple) and X and is_labelled(X[0]):
        return labels_of(X[0])
    return None


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask.")


def is_lazy_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars.") and hasattr(value, "collect")


def computed(value: Any) -> Any:
    """A Dask collection or a lazy polars frame as the array or frame that it stands for."""
    if is_dask(value):
        return value.compute()
    if is_lazy_polars(value):
        return value.collect()
    return value


def place(index: Any, names: tuple[str, ...] | None = None) -> str:
    """Where an entry stands, counting from 0."""
    if len(index) != 2:
        return f"index {', '.join(str(i) for i in index) or 0}"
    row, column = index
    return f"row {row}, column {repr(names[column]) if names else column}"


def floats(value: Any, label: str) -> Array:
    """A private copy of `value` as doubles."""
    if type(value) is not np.ndarray:
        value = computed(value)
        require_convertible(value, label)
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


def require_convertible(value: Any, label: str) -> None:
    """Refuse what np.asarray would drop in silence: masks, categories, and labels that differ by row."""
    require_unmasked(value, label)
    require_no_categories(value, label)
    if not isinstance(value, list | tuple):
        return
    kinds = set(map(type, value))  # far quicker than looking at each row of a long list
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        for i, row in enumerate(value):
            require_unmasked(row, f"Row {i} of {label}")
    if any(map(is_labelled, kinds)) and len({labels_of(row) for row in value if is_labelled(row)}) > 1:
        raise InputError(f"The rows of {label} differ in their labels or in their order. Make a data frame of them.")


def require_unmasked(value: Any, label: str) -> None:
    if np.ma.is_masked(value):
        raise InputError(f"{label} has a masked value at {place(np.argwhere(value.mask)[0])}.")


def require_no_categories(value: Any, label: str) -> None:
    """Categories that are coded 1, 2, 3 would otherwise pass for measurements."""
    is_frame = hasattr(value, "dtypes") and len(value.shape) == 2
    dtypes = value.dtypes if is_frame else [getattr(value, "dtype", None)]
    for j, dtype in enumerate(dtypes):
        if getattr(dtype, "name", "") == "category":
            what = f"{label}'s column {list(value.columns)[j]!r}" if is_frame else label
            raise InputError(
                f"{what} is categorical. Code it with pandas.get_dummies or, if its values are "
                "measurements, convert it with astype(float)."
            )


def shuffles(collection: Any) -> set[str]:
    """The steps of a Dask graph that leave the order of the rows to chance."""
    if hasattr(collection, "optimize"):  # a frame names its shuffles only once it is optimised
        collection = collection.optimize()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in collection.dask}
    return {name for name in names if name.startswith(SHUFFLES)}


def require_same_row_order(**given: Any) -> None:
    """Rows are matched by position, so row labels or lazy steps that may say otherwise are refused."""
    indexes = {}
    for label, value in given.items():
        if type(value) is np.ndarray or value is None:
            continue
        _require_fixed_order(value, label)
        if hasattr(value, "loc") and hasattr(value, "index"):
            indexes[label] = computed(value.index)
    for first, second in itertools.combinations(indexes, 2):
        _require_same_places(indexes[first], indexes[second], f"{first} and {second}")


def require_collected(value: Any, label: str) -> None:
    if is_lazy_polars(value):
        raise InputError(f"{label} is a LazyFrame, whose rows have no fixed order. Call collect() first.")


def _require_fixed_order(value: Any, label: str) -> None:
    require_collected(value, label)
    if is_dask(value) and shuffles(value):
        raise InputError(
            f"After a merge, a sort or a shuffle, Dask may give the rows of {label} and of the other arguments in "
            "different orders. Call compute() on one frame that holds them all, and pass its columns."
        )


def _require_same_places(ours: Any, theirs: Any, what: str) -> None:
    """A row label that is in both indexes must stand at the same position in each."""
    if len(ours) != len(theirs) or ours.equals(theirs):  # the caller has a better message for unequal lengths
        return
    shared = set(ours) & set(theirs)
    for position, pair in enumerate(zip(ours, theirs, strict=True)):
        if len(set(pair)) == 2 and shared.intersection(pair):
            raise InputError(
                f"{what} have row labels in common, in a different order: row {position} is labelled "
                f"{pair[0]!r} and {pair[1]!r}. Align them or, to match them by position, pass to_numpy()."
            )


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
    return _as_vector(floats(value, label), label, size, of)


def _as_vector(array: Array, label: str, size: int | None, of: str) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{label} must be one-dimensional, not of shape {array.shape}.")
    if size is not None and len(array) != size:
        raise InputError(f"{label} has {len(array)} entries, but X has {size} {of}.")
    require_finite(array, label)
    return frozen(array)


def by_row(value: Any, label: str, n: int) -> Array:
    """A vector with an entry for each row, or a matrix of two or more columns."""
    if np.ndim(array := floats(value, label)) != 2 or array.shape[1] < 2:
        return _as_vector(array, label, n, "rows")
    if len(array) != n:
        raise InputError(f"{label} has {len(array)} rows, but X has {n}.")
    require_finite(array, label, column_names(value))
    return frozen(np.ascontiguousarray(array))


def numbered(labels: Any, label: str) -> tuple[Array, Array]:
    """The distinct labels in sorted order, and each one's number among them."""
    require_unmasked(labels, label)
    array = np.asarray(labels, dtype=None if hasattr(labels, "dtype") else object)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise InputError(f"{label} must hold one label a row, not have the shape {array.shape}.")
    for row, entry in enumerate(array if array.dtype.kind not in "biuU" else ()):
        if is_missing(entry):
            raise InputError(f"{label} has no label for row {row} (counting from 0).")
    try:
        return np.unique(array, return_inverse=True)
    except TypeError:
        raise InputError(f"The labels in {label} must be all numbers or all text.") from None


def is_labelled(value: Any) -> bool:
    """Whether this is a dict, a Series or a frame."""
    is_polars_frame = hasattr(value, "iter_columns")
    return is_polars_frame or (hasattr(value, "items") and not sp.issparse(value))


def labels_of(value: Any) -> tuple[str, ...]:
    """The labels of a dict, a Series, or a frame of one row or one column, as text."""
    keys, _ = _entries(value, "a row")
    return tuple(map(str, keys))


def _entries(value: Any, label: str) -> tuple[list[Any], list[Any]]:
    """(keys, values) of a dict, a Series, or a frame of one row or one column."""
    if getattr(value, "ndim", None) == 2 or hasattr(value, "iter_columns"):
        rows, columns = value.shape
        if columns == 1:
            return list(getattr(value, "index", range(rows))), list(np.asarray(value)[:, 0])
        if rows == 1:
            return list(value.columns), list(np.asarray(value)[0])
        raise InputError(f"A frame given as {label} must have one row or one column, not the shape {value.shape}.")
    items = list(value.items())
    return [key for key, _ in items], [entry for _, entry in items]


def is_missing(label: Any) -> bool:
    """Whether a label is None, NaN, NaT or pandas.NA."""
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA is neither true nor false
        return True


def by_name(value: Any, names: tuple[str, ...] | None, label: str, of: str = "the columns of X") -> Any:
    """The entries of a dict, a Series or a frame, in the order of `names`; anything else as it is.

    The numbers 0, 1, ... label positions. Other labels go by position only if there are no `names`.
    """
    if not is_labelled(value):
        return value
    keys, values = _entries(computed(value), label)
    texts = [str(key) for key in keys]
    if texts == list(names or ()):
        return values
    entries = dict(zip(texts, values, strict=True))
    positions = [str(j) for j in range(len(keys))]
    default_names = [f"x{j}" for j in positions]
    for order in (names or default_names, positions):
        if len(entries) == len(texts) and sorted(texts) == sorted(order):
            return [entries[name] for name in order]
    counts_from_one = keys == list(range(1, len(keys) + 1))  # as R does
    if names is None or (counts_from_one and set(texts).isdisjoint(names)):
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
        require_memory(16 * value.nnz + 8 * value.shape[-1], f"A copy of {label}")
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
    if low <= result <= high:
        return result
    if high < math.inf:
        rule = f"be between {low:g} and {high:g}"
    elif low == 0:
        rule = "not be negative"
    else:
        rule = f"be at least {low:g}"
    raise InputError(f"{label} must {rule}; it is {result:g}.")


def one_of(**given: Any) -> tuple[str, Any]:
    """The name and value of the only argument that is not None."""
    chosen = [(name, value) for name, value in given.items() if value is not None]
    if len(chosen) != 1:
        got = " and ".join(name for name, _ in chosen) or "none"
        raise InputError(f"Give exactly one of {', '.join(f'{n}=' for n in given)} (got {got}).")
    return chosen[0]
