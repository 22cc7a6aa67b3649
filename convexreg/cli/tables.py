"""Tables as people save them. CleverCSV finds the encoding and the dialect; the rules here
say what its cells mean."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexreg.errors import InputError
from convexreg.inputs import Array

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "?", ".", "inf", "-inf"}
Row = tuple[int, list[str]]  # its number in the file, and its cells


def rows_of(path: str, dialect: Any = None) -> list[Row]:
    """The rows that hold anything, with their cells trimmed."""
    import clevercsv

    try:
        table = clevercsv.read_table(path, dialect=dialect, num_chars=20000)
    except (OSError, UnicodeError, LookupError, clevercsv.Error, clevercsv.exceptions.NoDetectionResult) as error:
        raise InputError(f"{path} cannot be read as a text table ({type(error).__name__}: {error}).") from error
    rows = [
        (i, [cell.strip().strip('"').strip().replace("\N{MINUS SIGN}", "-") for cell in row])
        for i, row in enumerate(table, 1)
    ]
    if not (rows := [row for row in rows if any(row[1])]):
        raise InputError(f"{path} is empty.")
    return rows


def is_value(cell: str) -> bool:
    """A number, or a mark that stands where one should."""
    return bool(NUMBER.fullmatch(cell)) or cell.casefold() in MISSING


def key(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def find(name: str, names: Sequence[str], source: str) -> int:
    """The column with this name, in any letter case."""
    found = [j for j, n in enumerate(names) if n == name] or [j for j, n in enumerate(names) if key(n) == key(name)]
    if len(found) != 1:
        problem = "several columns named" if found else "no column"
        raise InputError(f"{source} has {problem} {name!r}; its columns are {', '.join(map(repr, names[:30]))}.")
    return found[0]


def numbers(cells: list[str], place: Any) -> Array:
    """A decimal comma is a point, unless it could be a thousands mark. `place(i)` locates cell i."""
    for i, cell in enumerate(cells):
        if not NUMBER.fullmatch(cell):
            what = (
                "is empty"
                if not cell
                else f"is missing ({cell})"
                if cell.casefold() in MISSING
                else f"is not a number: {cell!r}"
            )
            raise InputError(f"{place(i)} {what}.")
    if commas := [i for i, cell in enumerate(cells) if "," in cell]:
        if any("." in cell for cell in cells) or all(THOUSANDS.fullmatch(cells[i]) for i in commas):
            raise InputError(
                f"{place(commas[0])} is ambiguous: in {cells[commas[0]]!r} the comma could mark "
                "decimals or thousands. Save the numbers with decimal points and no thousands marks."
            )
        cells = [cell.replace(",", ".") for cell in cells]
    values = np.array(cells, dtype=float)
    if not np.isfinite(values).all():
        raise InputError(f"{place(int(np.argmin(np.isfinite(values))))} is too large for a double.")
    return values


@dataclass(frozen=True)
class Table:
    path: str
    names: list[str]
    rows: list[Row]
    preamble: list[Row]  # what stands above the header

    def columns(self, wanted: Sequence[int]) -> Array:
        def place(i: int) -> str:
            row, j = divmod(i, len(wanted))
            return f"{self.path}, row {self.rows[row][0]}, column {self.names[wanted[j]]!r}"

        return numbers([cells[j] for _, cells in self.rows for j in wanted], place).reshape(len(self.rows), -1)


def read(path: str) -> Table:
    """The header is the row before the first numeric row, and an empty or missing first name
    marks a column of row names."""
    rows = rows_of(path)
    width = Counter(len(cells) for _, cells in rows[-max(len(rows) // 2, 1) :]).most_common(1)[0][0]

    def data_like(cells: list[str]) -> list[bool]:
        return [is_value(cell) for cell in cells if cell]

    typical = sum(data_like(rows[-1][1]))
    numeric = [i for i, (_, cells) in enumerate(rows) if 2 * sum(data_like(cells)) > max(typical, 1)]
    if numeric[:1] == [0] and not all(data_like(rows[0][1][1:])):
        numeric = numeric[1:]  # a header may name its columns by numbers
    if not numeric or numeric[0] == 0:
        raise InputError(f"{path} needs a header row with the column names, and rows of numbers below it.")
    first = numeric[0]
    while (
        first > 1
        and any(data_like(rows[first - 1][1]))
        and not any(data_like(rows[first - 2][1]))
        and len(rows[first - 2][1]) == width
        and all(rows[first - 2][1][1:])
    ):
        first -= 1  # a damaged first row is still data, and must be reported as that
    (line, names), body = rows[first - 1], rows[first:]
    while width > 1 and not any("".join(cells[width - 1 :]) for _, cells in rows[first - 1 :]):
        width -= 1  # a delimiter at the end of each line
    names = names[:width] if not any(names[width:]) else names
    if len(names) == width - 1 and len({cells[0] for _, cells in body}) == len(body):
        names = ["", *names]
    for number, cells in body:
        if len(cells) < len(names) or any(cells[len(names) :]):
            column = repr(names[len(cells)]) if len(cells) < len(names) else len(names) + 1
            raise InputError(
                f"{path}, row {number}, column {column}: "
                f"the row has {len(cells)} cells, but the header has {len(names)}."
            )
    skip = int(names[0] in ("", "Unnamed: 0"))
    for j, name in enumerate(names[skip:], skip):
        if not name or name in names[:j]:
            raise InputError(
                f"{path}, row {line}, column {j + 1}: "
                + (f"the name {name!r} is repeated." if name else "the column has no name.")
            )
    return Table(path, names[skip:], [(number, cells[skip:]) for number, cells in body], rows[: first - 1])
