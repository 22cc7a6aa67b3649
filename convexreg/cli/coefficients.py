"""Coefficients as R, Julia and MATLAB write them: a column, a row, or names with values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convexreg.cli import tables
from convexreg.errors import InputError
from convexreg.inputs import Array

INTERCEPTS = ("(intercept)", "intercept", "const", "_cons")
POSITION = re.compile(r"\[\d+,?\]")  # R begins each printed line of a vector with one


class Entry(NamedTuple):
    row: int
    name: str
    cell: str


def _rows(path: str) -> list[tables.Row]:
    """Printed output and single columns are words on lines; anything else is a delimited table."""
    from clevercsv.dialect import SimpleDialect

    lines = tables.rows_of(path, SimpleDialect("", "", ""))
    last = [POSITION.sub("", cells[0]) for _, cells in lines[-2:]]
    if re.search("[,;\t]", last[-1]) and not all(map(tables.NUMBER.fullmatch, last)):
        return tables.rows_of(path)
    return [(i, [word.strip('"') for word in cells[0].split()]) for i, cells in lines]


def _runs_across(rows: list[tables.Row]) -> bool:
    """Whether the values run along rows. Down a column, only a row's number and its value can be numbers."""
    counts = [sum(map(tables.is_value, cells)) for _, cells in rows[-3:]]
    is_numbered = counts[-2:] == [2, 2] and all(cells[0].isdigit() for _, cells in rows[-2:])
    if max(counts) <= 1 or is_numbered:
        return False
    return counts[-1] > 1 or counts[-2] != 1  # a wrapped vector may end with a single value


def _across(path: str, rows: list[tables.Row]) -> list[Entry]:
    """Rows of values, each under its row of names if it has one."""
    entries: list[Entry] = []
    for k, (number, cells) in enumerate(rows):
        if not (tables.is_value(cells[-1]) and all(map(tables.is_value, cells[1:]))):
            continue
        names = _names_in(rows[k - 1][1]) if k else []
        if entries and not names and not POSITION.fullmatch(cells[0]):
            raise InputError(f"{path} holds several sets of coefficients. Save those of one lambda.")
        has_row_label = not tables.is_value(cells[0]) or (bool(names) and len(cells) == len(names) + 1)
        values = cells[1:] if has_row_label else cells
        if len(names) != len(values):
            names = [""] * len(values)
        entries += [Entry(number, name, cell) for name, cell in zip(names, values, strict=True)]
    return entries


def _names_in(cells: list[str]) -> list[str]:
    """The names in a row; none if it ends with a value."""
    if tables.is_value(cells[-1]):
        return []
    return [cell for cell in cells if cell]


def _down(rows: list[tables.Row], known: set[str]) -> list[Entry]:
    """One value a row. Rows above the first value or known name are headings."""
    _, last = rows[-1]
    # A name may hold spaces, so the value's place is counted from the end of its row.
    from_end = len(last) - max(j for j, cell in enumerate(last) if tables.is_value(cell))
    entries = [_entry(row, from_end) for row in rows]
    has_names = bool(entries[-1].name)

    def is_coefficient(entry: Entry) -> bool:
        return tables.key(entry.name) in known or (tables.is_value(entry.cell) and bool(entry.name) == has_names)

    first = next(k for k, entry in enumerate(entries) if is_coefficient(entry))
    return entries[first:]


def _entry(row: tables.Row, from_end: int) -> Entry:
    """The name is all that stands before the value or, if nothing does, the cell after it."""
    number, cells = row
    at = len(cells) - from_end
    name = " ".join(cells[:at]).strip() if at > 0 else "".join(cells[1:2])
    if POSITION.fullmatch(name):
        name = ""
    return Entry(number, name, cells[at] if at >= 0 else "")


def read(path: str, names: Sequence[str]) -> tuple[Array, float | None]:
    """(coef, intercept). Without names, one number more than there are columns is a leading intercept."""
    known = {tables.key(name) for name in names}
    entries = _entries(path, known)
    cells = ["0" if entry.cell == "." else entry.cell for entry in entries]  # R prints a sparse zero so
    values = tables.numbers(cells, lambda k: f"{path}, row {entries[k].row}, entry {k + 1}")
    keys = [tables.key(entry.name) for entry in entries]
    is_intercept = [key in INTERCEPTS and key not in known for key in keys]
    if _are_positions([key for key, skip in zip(keys, is_intercept, strict=True) if not skip], known):
        return _by_position(path, values, is_intercept, len(names))
    return _by_name(path, entries, values, is_intercept, names)


def _entries(path: str, known: set[str]) -> list[Entry]:
    rows = _rows(path)
    last_number, last_cells = rows[-1]
    if not any(map(tables.is_value, last_cells)):
        raise InputError(f"{path}, row {last_number} holds no number.")
    for number, cells in rows:
        if cells[-1] == "*":  # as MATLAB prints "1.0e+03 *"
            raise InputError(f"{path}, row {number} is a common factor. Save the coefficients with writematrix.")
    if _runs_across(rows):
        return _across(path, rows)
    return _down(rows, known | set(INTERCEPTS))


def _are_positions(keys: list[str], known: set[str]) -> bool:
    """Whether the names are absent, or only count the entries: 0, 1, ... or V1, V2, ... or x1, x2, ..."""
    numbers = [key.lstrip("vx") for key in keys]
    if not any(numbers):
        return True
    counts_up = any(numbers == [str(start + k) for k in range(len(keys))] for start in (0, 1))
    return counts_up and known.isdisjoint(keys)


def _by_position(path: str, values: Array, is_intercept: list[bool], p: int) -> tuple[Array, float | None]:
    if len(values) == p and not any(is_intercept):
        return values, None
    if len(values) != p + 1:
        raise InputError(f"{path} has {len(values)} numbers, but the table has {p} predictors.")
    at = is_intercept.index(True) if any(is_intercept) else 0
    return np.delete(values, at), float(values[at])


def _by_name(
    path: str, entries: list[Entry], values: Array, is_intercept: list[bool], names: Sequence[str]
) -> tuple[Array, float | None]:
    found: dict[int | None, float] = {}  # by column number, with the intercept under None
    for (row, name, _), value, intercept in zip(entries, values, is_intercept, strict=True):
        j = None if intercept else _column(name, names, f"For {path}, row {row}: the table")
        if j in found:
            raise InputError(f"{path}, row {row}: {name!r} is repeated.")
        found[j] = float(value)
    for j, name in enumerate(names):
        if j not in found:
            raise InputError(f"{path} has no coefficient for {name!r}. Add it, or leave that column out with --x.")
    return np.array([found[j] for j in range(len(names))]), found.get(None)


def _column(name: str, names: Sequence[str], source: str) -> int:
    """R's read.csv turns the spaces and signs in a name into dots."""
    dotted = [re.sub(r"[^\w.]", ".", known) for known in names]
    if dotted.count(name) == 1 and name not in names:
        return dotted.index(name)
    return tables.find(name, names, source)
