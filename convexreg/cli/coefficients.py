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


def _across(path: str, rows: list[tables.Row]) -> list[Entry]:
    """Rows of values, each under its row of names if it has one."""
    entries: list[Entry] = []
    for k, (number, cells) in enumerate(rows):
        if all(map(tables.is_value, cells[1:])) and tables.is_value(cells[-1]):
            above = [cell for cell in rows[k - 1][1] if cell] if k and not tables.is_value(rows[k - 1][1][-1]) else []
            labelled = not tables.is_value(cells[0]) or len(cells) == len(above) + 1 > 1
            if entries and not above and not POSITION.fullmatch(cells[0]):
                raise InputError(f"{path} holds several sets of coefficients. Save those of one lambda.")
            names = above if len(above) == len(cells) - labelled else [""] * len(cells)
            entries += [Entry(number, name, cell) for name, cell in zip(names, cells[labelled:], strict=False)]
    return entries


def _down(rows: list[tables.Row], known: set[str]) -> list[Entry]:
    """One value a row. Rows above the first value or known name are headings."""
    at = max(j for j, cell in enumerate(rows[-1][1]) if tables.is_value(cell)) - len(rows[-1][1])
    entries = []
    for number, cells in rows:
        name = " ".join(cells[:at]).strip() if len(cells) > -at else " ".join(cells[at:][1:2])
        entries.append(Entry(number, "" if POSITION.fullmatch(name) else name, cells[at] if len(cells) >= -at else ""))
    named = bool(entries[-1].name)
    starts = (tables.key(e.name) in known or (tables.is_value(e.cell) and bool(e.name) == named) for e in entries)
    return entries[list(starts).index(True) :]


def read(path: str, names: Sequence[str]) -> tuple[Array, float | None]:
    """(coef, intercept). Without names, one number more than there are columns is a leading intercept."""
    rows, known = _rows(path), {tables.key(name) for name in names}
    counts = [sum(map(tables.is_value, cells)) for _, cells in rows]
    if not counts[-1]:
        raise InputError(f"{path}, row {rows[-1][0]} holds no number.")
    if factor := [number for number, cells in rows if cells[-1] == "*"]:
        raise InputError(f"{path}, row {factor[0]} is a common factor. Save the coefficients with writematrix.")
    # Down a column, only a row's number and its value can be numbers.
    numbered = counts[-2:] == [2, 2] and all(cells[0].isdigit() for _, cells in rows[-2:])
    wide = max(counts[-3:]) > 1 and not numbered and (counts[-1] > 1 or counts[-2] != 1)
    entries = _across(path, rows) if wide else _down(rows, known | set(INTERCEPTS))
    cells = ["0" if entry.cell == "." else entry.cell for entry in entries]  # R prints a sparse zero so
    values = tables.numbers(cells, lambda k: f"{path}, row {entries[k].row}, entry {k + 1}")
    keys = [tables.key(entry.name) for entry in entries]
    constant = [key in INTERCEPTS and key not in known for key in keys]
    counted = [key.lstrip("vx") for key, skip in zip(keys, constant, strict=True) if not skip]
    in_order = any(counted == [str(k + start) for k in range(len(counted))] for start in (0, 1))
    if not any(counted) or (in_order and not known.intersection(keys)):
        if len(values) - len(names) not in (any(constant), 1):
            raise InputError(f"{path} has {len(values)} numbers, but the table has {len(names)} predictors.")
        at = int(np.argmax(constant))
        return (values, None) if len(values) == len(names) else (np.delete(values, at), float(values[at]))
    found: dict[int, float] = {}
    for (row, name, _), value, is_intercept in zip(entries, values, constant, strict=True):
        j = -1 if is_intercept else _column(name, names, f"For {path}, row {row}: the table")
        if j in found:
            raise InputError(f"{path}, row {row}: {name!r} is repeated.")
        found[j] = float(value)
    if missing := [name for j, name in enumerate(names) if j not in found]:
        raise InputError(f"{path} has no coefficient for {missing[0]!r}. Add it, or leave that column out with --x.")
    return np.array([found[j] for j in range(len(names))]), found.get(-1)


def _column(name: str, names: Sequence[str], source: str) -> int:
    """R's read.csv turns the spaces and signs in a name into dots."""
    dotted = [re.sub(r"[^\w.]", ".", known) for known in names]
    return dotted.index(name) if dotted.count(name) == 1 and name not in names else tables.find(name, names, source)
