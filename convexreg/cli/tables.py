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
SNIFFED_CHARACTERS = 20000  # enough to find the dialect, which is slow to find from a whole file
Row = tuple[int, list[str]]  # its number in the file, and its cells


def rows_of(path: str, dialect: Any = None) -> list[Row]:
    """The rows that hold anything, with their cells trimmed."""
    import clevercsv

    try:
        table = clevercsv.read_table(path, dialect=dialect, num_chars=SNIFFED_CHARACTERS)
    except (OSError, UnicodeError, LookupError, clevercsv.Error, clevercsv.exceptions.NoDetectionResult) as error:
        raise InputError(f"{path} cannot be read as a text table ({type(error).__name__}: {error}).") from error
    trimmed = ([_trim(cell) for cell in row] for row in table)
    rows = [(number, cells) for number, cells in enumerate(trimmed, 1) if any(cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows


def _trim(cell: str) -> str:
    return cell.strip().strip('"').strip().replace("\N{MINUS SIGN}", "-")


def is_value(cell: str) -> bool:
    """A number, or a mark that stands where one should."""
    return bool(NUMBER.fullmatch(cell)) or cell.casefold() in MISSING


def key(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def find(name: str, names: Sequence[str], source: str) -> int:
    """The column with this name, in any letter case."""
    found = [j for j, known in enumerate(names) if known == name]
    if not found:
        found = [j for j, known in enumerate(names) if key(known) == key(name)]
    if len(found) != 1:
        problem = "several columns named" if found else "no column"
        raise InputError(f"{source} has {problem} {name!r}; its columns are {', '.join(map(repr, names[:30]))}.")
    return found[0]


def _fault(cell: str) -> str:
    if not cell:
        return "is empty"
    if cell.casefold() in MISSING:
        return f"is missing ({cell})"
    return f"is not a number: {cell!r}"


def numbers(cells: list[str], place: Any) -> Array:
    """A decimal comma is a point, unless it could be a thousands mark. `place(i)` locates cell i."""
    for i, cell in enumerate(cells):
        if not NUMBER.fullmatch(cell):
            raise InputError(f"{place(i)} {_fault(cell)}.")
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
    width = _usual_width(rows)
    first = _first_data_row(path, [cells for _, cells in rows], width)
    preamble, (line, header), body = rows[: first - 1], rows[first - 1], rows[first:]
    names = _names(header, [cells for _, cells in body], width)
    _require_full_rows(path, names, body)
    skip = int(names[0] in ("", "Unnamed: 0"))  # the second is pandas' name for an unnamed index
    for j, name in enumerate(names[skip:], skip):
        where = f"{path}, row {line}, column {j + 1}"
        if not name:
            raise InputError(f"{where}: the column has no name.")
        if name in names[:j]:
            raise InputError(f"{where}: the name {name!r} is repeated.")
    return Table(path, names[skip:], [(number, cells[skip:]) for number, cells in body], preamble)


def _usual_width(rows: list[Row]) -> int:
    """The commonest number of cells in the lower half of the file, which titles do not disturb."""
    lower_half = rows[-max(len(rows) // 2, 1) :]
    ((width, _),) = Counter(len(cells) for _, cells in lower_half).most_common(1)
    return width


def _first_data_row(path: str, rows: list[list[str]], width: int) -> int:
    """The position of the first row with more than half as many values as the last row has."""
    counts = [sum(map(is_value, cells)) for cells in rows]
    numeric = [i for i, count in enumerate(counts) if 2 * count > max(counts[-1], 1)]
    top_has_text = any(cell and not is_value(cell) for cell in rows[0][1:])
    if numeric[:1] == [0] and top_has_text:
        numeric = numeric[1:]  # a header may name some columns by numbers
    if not numeric or numeric[0] == 0:
        raise InputError(f"{path} needs a header row with the column names, and rows of numbers below it.")

    def is_full_header(i: int) -> bool:
        return counts[i] == 0 and len(rows[i]) == width and all(rows[i][1:])

    first = numeric[0]
    if first > 1 and counts[first - 1] and is_full_header(first - 2):
        return first - 1  # a damaged first row is still data, and must be reported as that
    return first


def _names(header: list[str], body: list[list[str]], width: int) -> list[str]:
    """One name for each column of the body; a column of row names has the name ""."""
    while width > 1 and not any(any(cells[width - 1 :]) for cells in (header, *body)):
        width -= 1  # a delimiter at the end of each line
    names = header if any(header[width:]) else header[:width]
    if len(names) == width - 1 and len({cells[0] for cells in body}) == len(body):
        return ["", *names]  # R's write.table gives the row names no header
    return names


def _require_full_rows(path: str, names: list[str], body: list[Row]) -> None:
    for number, cells in body:
        if len(cells) < len(names) or any(cells[len(names) :]):
            column = repr(names[len(cells)]) if len(cells) < len(names) else len(names) + 1
            raise InputError(
                f"{path}, row {number}, column {column}: "
                f"the row has {len(cells)} cells, but the header has {len(names)}."
            )
