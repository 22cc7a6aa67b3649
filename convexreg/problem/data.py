"""Validated data, weighted and centred, with the way back to the caller's units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from convexreg import inputs
from convexreg.errors import InputError, TooLargeError
from convexreg.inputs import Array
from convexreg.problem.design import FEW, Design
from convexreg.terms.term import with_entries

SMALLEST, LARGEST = 1e-70, 1e70  # a product of four such numbers is still a double
WELL_CONDITIONED = 1e-3  # a Cholesky pivot above this share of its column leaves ten digits
COLUMNS_A_POINT = 20  # a product of matrices does about this many columns in the time of one fit's vectors
TOO_SMALL_TO_COMPRESS, CHEAP_TO_COPY = 2000, 100_000  # entries of X


class Mean(NamedTuple):
    """anchor + offset, kept apart: one double would lose the spread beside a huge mean."""

    anchor: Any
    offset: Any

    @property
    def value(self) -> Any:
        return self.anchor + self.offset


class Rows(NamedTuple):
    """The observations as the caller gave them."""

    X: Any
    y: Array
    weights: Array | None


@dataclass(frozen=True, eq=False)
class Data:
    """design = sqrt(w) (X - mean X) and target = sqrt(w) (y - mean y), on rows of positive weight.

    The means are zero without an intercept.
    """

    design: Any  # a Design, or a Stacked one
    target: Array
    norms: Array
    x_mean: Mean
    y_mean: Mean
    intercept: bool
    n: int
    total: float
    labels: tuple[str, ...] | None
    kept: Rows | None  # None once the rows are reduced to a factor
    unrounded: tuple[Any, Any, Any] = (None, None, None)  # input that doubles cannot hold
    spread: Array | None = None  # the centred column lengths, where no rows are left to tell them
    index: Any = None  # the rows' labels, if they came from pandas
    offset: Array | None = None  # on every row. The target is that of y - offset
    classes: Array | None = None  # the labels that y numbers, or the names of its columns
    stated_lengths: Array | None = None  # in place of the columns' own

    @property
    def p(self) -> int:
        return len(self.norms)

    @property
    def names(self) -> tuple[str, ...]:
        return self.labels or tuple(f"x{j}" for j in range(self.p))

    @property
    def rows(self) -> Rows:
        if self.kept is None:
            raise InputError(
                "This needs the rows of X, but the Dask array was reduced to a small factor. "
                "Pass arrays that fit in memory, or call fit.predict on blocks of rows."
            )
        return self.kept

    @cached_property
    def observed(self) -> tuple[Array, Array]:
        """y and w on the rows of positive weight."""
        _, y, w = self.rows
        return (y, np.ones(self.n)) if w is None else (y[w > 0], w[w > 0])

    def of_weighted_rows(self, values: Any) -> Any:
        return values if self.rows.weights is None else values[self.rows.weights > 0]

    @property
    def response(self) -> Array:
        """y - offset on those rows."""
        return self.observed[0] if self.offset is None else self.observed[0] - self.of_weighted_rows(self.offset)

    def task_names(self, tasks: int) -> list[str]:
        return [str(name) for name in (range(tasks) if self.classes is None else self.classes)]

    @cached_property
    def length(self) -> float:
        """|target|"""
        return float(np.vdot(self.target, self.target)) ** 0.5

    @cached_property
    def lengths(self) -> Array:
        """The columns' lengths, with the longest in place of any zero."""
        if self.stated_lengths is not None:
            return self.stated_lengths
        if np.count_nonzero(self.norms) == self.p:
            return self.norms
        return np.where(self.norms > 0, self.norms, self.norms.max() or 1.0)

    @property
    def deviations(self) -> Array:
        """Weighted standard deviations about the mean; a constant column has 1."""
        norms = self.norms if self.intercept else self.spread
        norms = prepare(*self.rows, intercept=True).norms if norms is None else norms
        return np.where(norms > 0, norms / np.sqrt(self.total), 1.0)

    @cached_property
    def gram(self) -> Array:
        return self.design.gram()

    @cached_property
    def correlations(self) -> Array:
        """X'y"""
        return self.design.correlate(self.target.T)

    def is_worth_compressing(self, points: int) -> bool:
        """Whether X'X costs less than the products with X that this many fits would take."""
        rows, p = self.design.shape
        return rows > 2 * p and p <= COLUMNS_A_POINT * points

    @cached_property
    def compressed(self) -> tuple[Design, Array]:
        """(R, z) with |z - R b| = |target - design b| for every b, in a row for each column of X and y."""
        rows, p = self.design.shape
        if rows <= 2 * p or rows * p < TOO_SMALL_TO_COMPRESS:
            return self.design, self.target
        Y = self.target.reshape(rows, -1)
        gram = np.empty((p + Y.shape[1], p + Y.shape[1]), order="F")  # LAPACK reads its upper triangle
        gram[:p, :p], gram[:p, p:], gram[p:, p:] = self.gram, self.correlations.reshape(-1, p).T, Y.T @ Y
        lengths = np.sqrt(gram.diagonal())
        factor, failed = scipy.linalg.lapack.dpotrf(gram, clean=True, overwrite_a=True)
        if failed or (factor.diagonal() < WELL_CONDITIONED * lengths).any():  # squaring cost too many digits
            if self.design.sparse:
                return self.design, self.target
            factor = np.linalg.qr(np.column_stack([self.design.dense(), self.target]), mode="r")
        return Design(factor[:, :p]), factor[:, p:].reshape(-1, *self.target.shape[1:])

    def per_column(self, values: Any, label: str) -> Array:
        """One number for each column, matched by name if `values` has labels."""
        return inputs.vector(inputs.by_name(values, self.labels, label), label, self.p)

    def predict(self, X: Any, coef: Array) -> Array:
        """(X - mean X) coef"""
        used = np.flatnonzero(coef)
        anchor, offset = self.x_mean.anchor[used], self.x_mean.offset[used]
        moved = _less(X[:, used], anchor) if sp.issparse(X) else X[:, used] - anchor
        return moved @ coef[used] - offset @ coef[used]

    def subset(self, rows: Array) -> Data:
        """The same data on some rows (repeats allowed), centred anew."""
        X, y, w = self.rows
        X = X[rows] if sp.issparse(X) else X.take(rows, axis=0)
        w, offset = (None if values is None else values[rows] for values in (w, self.offset))
        return prepare(X, y[rows], w, self.intercept, self.labels, offset, self.classes)

    def with_response(self, y: Array) -> Data:
        """The same design and weights."""
        w = self.rows.weights
        target, mean = (
            _centre_dense(y, None, self.intercept) if w is None else _centre_dense(y[w > 0], w[w > 0], self.intercept)
        )
        unrounded = self.unrounded[0], None, self.unrounded[2]
        return replace(self, target=target, y_mean=mean, kept=self.rows._replace(y=y), unrounded=unrounded, offset=None)

    def narrowed(self, columns: Array) -> Data:
        """The same data on some columns."""
        mean = Mean(*(part[columns] for part in self.x_mean))
        labels = tuple(self.labels[j] if self.labels else f"x{j}" for j in columns)
        kept = self.kept and self.kept._replace(X=self.kept.X[:, columns])
        return replace(
            self,
            design=self.design.take(columns),
            norms=self.norms[columns],
            x_mean=mean,
            labels=labels,
            kept=kept,
            unrounded=(None,) * 3,
        )


def validate(X: Any, y: Any, weights: Any, intercept: bool, offset: Any = None, are_labels: bool = False) -> Data:
    """Copy and check the caller's arrays. If y holds labels, it is kept as their numbers in sorted order."""
    inputs.require_same_row_order(X=X, y=y, weights=weights, offset=offset)
    y, weights = inputs.computed(y), inputs.computed(weights)
    try:
        matrix = inputs.matrix(X)
        n, p = matrix.shape
        if n == 0 or p == 0:
            raise InputError(f"X has no {'rows' if n == 0 else 'columns'}.")
        classes, numbers = inputs.numbered(y, "y") if are_labels else (_names_of_columns(y), y)
        response = inputs.by_row(numbers, "y", n)
        offset = None if offset is None else inputs.by_row(offset, "offset", n)
        w = None if weights is None else inputs.weights(weights, "weights", n, "rows")
        data = prepare(matrix, response, w, intercept, inputs.column_names(X), offset, classes)
        unrounded = (_unrounded(X), _unrounded(numbers), _unrounded(weights))
    except MemoryError as error:  # how many copies centring takes depends on the values
        raise TooLargeError(f"There is not enough memory to copy and centre X. {error}") from None
    index = next((value.index for value in (X, y, weights) if hasattr(value, "iloc")), None)
    if index is None and all(u is None for u in unrounded):
        return data
    return replace(data, unrounded=unrounded, index=index)


def _names_of_columns(y: Any) -> Array | None:
    return np.array(inputs.column_names(y)) if hasattr(y, "columns") else None


def _unrounded(value: Any) -> Array | None:
    """A copy of fractions and long integers; None where doubles hold the input exactly."""
    if value is None or sp.issparse(value) or getattr(value, "dtype", None) == np.float64:
        return None
    array = np.asarray(value)
    long = array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) > 2**53
    return np.array(value, dtype=object) if long or array.dtype == object else None


def prepare(
    X: Any, y: Array, w: Array | None, intercept: bool, labels: Any = None, offset: Any = None, classes: Any = None
) -> Data:
    """Weight and centre arrays that the record may keep."""
    kept = Rows(X, y, w)
    if offset is not None and offset.shape == y.shape:  # under any other shape the loss is not squared
        y = y - offset
    if w is not None and not w.all():
        if not w.any():
            raise InputError("All weights are zero, so no rows are left.")
        inputs.require_finite(X, "X", labels)
        X, y, w = X[w > 0], y[w > 0], w[w > 0]
    with np.errstate(over="ignore", invalid="ignore"):
        design, x_mean, squares = _centre(X, w, intercept)
        target, y_mean = _centre_dense(y, w, intercept)
        norms = np.sqrt(squares)
        _require_range(design, norms, kept.X, "X", labels)
        if not SMALLEST < (length := float(np.vdot(target, target)) ** 0.5) < LARGEST:
            _require_range(Design(target.reshape(-1, 1)), np.array([length]), y, "y", None)
    total = float(len(y) if w is None else w.sum())
    return Data(
        design, target, norms, x_mean, y_mean, intercept, len(y), total, labels, kept, offset=offset, classes=classes
    )


def _require_range(design: Design, norms: Array, given: Any, label: str, names: Any) -> None:
    if SMALLEST < norms.min() and norms.max() < LARGEST:
        return
    inputs.require_finite(given, label, names)
    tiny = design.take(np.flatnonzero(norms <= SMALLEST)).base
    if not norms.max() < LARGEST or (tiny != 0).sum():
        raise InputError(f"{label} has a scale outside {SMALLEST:g} to {LARGEST:g}. Rescale it.")


def _centre(X: Any, w: Array | None, intercept: bool) -> tuple[Design, Mean, Array]:
    """The design, the column means and the centred sums of squares."""
    n, p = X.shape
    if not sp.issparse(X) and (n * p < CHEAP_TO_COPY or w is not None):
        return _explicit(X, w, intercept)
    u = np.ones(n) if w is None else w
    root, anchor = None if w is None else np.sqrt(w), np.zeros(p)

    def moments() -> tuple[Array, Array]:
        squares = u @ with_entries(X, X.data**2) if sp.issparse(X) else np.einsum("ij,ij->j", X, X)
        return (u @ X / u.sum() if intercept else np.zeros(p)), squares

    mean, squares = moments()
    cancels = 2 * u.sum() * mean**2 > squares  # where subtracting later would lose digits
    if cancels.any():
        if not sp.issparse(X):
            return _explicit(X, w, intercept)
        anchor = np.where(cancels, X[[int(np.argmax(u))]].toarray()[0], 0.0)
        X = _less(X, anchor)  # such a column is more than half full already
        mean, squares = moments()
    design = Design(X, mean if intercept else None, root)
    return design, Mean(anchor, mean), np.maximum(squares - u.sum() * mean**2, 0)


def _less(X: Any, anchor: Array) -> Any:
    """A sparse X less a sparse row."""
    return sp.csc_array(X - sp.csc_array(np.ones((X.shape[0], 1))) @ sp.csc_array(anchor[None]))


def _explicit(X: Array, w: Array | None, intercept: bool) -> tuple[Design, Mean, Array]:
    centred, mean = _centre_dense(X, w, intercept)
    return Design(centred), mean, np.einsum("ij,ij->j", centred, centred)


def _centre_dense(A: Array, w: Array | None, intercept: bool) -> tuple[Array, Mean]:
    if not intercept:
        mean = Mean(np.zeros(A.shape[1:]), np.zeros(A.shape[1:]))
    else:
        # Subtracting one row first makes a constant column exactly zero.
        anchor = A[0 if w is None else w.argmax()]
        A = np.subtract(A, anchor, order="F" if A.shape[-1] <= FEW else "K")  # NumPy is slow along short rows
        mean = Mean(anchor, np.add.reduce(A) / len(A) if w is None else w @ A / w.sum())
        A -= mean.offset
    return (A if w is None else (A.T * np.sqrt(w)).T), mean
