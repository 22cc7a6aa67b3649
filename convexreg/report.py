"""Results that print as text in a terminal and as tables in a notebook."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

MAX_ROWS = 60
DIGITS = 10


def number(value: Any, digits: int = DIGITS) -> str:
    """A table cell: numbers to `digits` significant digits, None and NaN as n/a."""
    if value is None or value != value:
        return "n/a"
    return f"{value + 0.0:.{digits}g}" if isinstance(value, float) else str(value)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]
    limit: int | None = MAX_ROWS
    digits: Sequence[int] | None = None  # significant digits, for each column

    def render(self, style: str, abridged: bool = True) -> str:
        """The table in one of tabulate's styles; if `abridged`, only its first `limit` rows."""
        from tabulate import tabulate

        rows = list(self.rows)
        shown = rows[: self.limit] if abridged else rows
        columns = list(zip(*shown, strict=True))
        align = ["left" if all(isinstance(value, str) for value in column) else "right" for column in columns]
        digits = self.digits or [DIGITS] * len(columns)
        cells = [list(map(number, row, digits)) for row in shown]
        text = tabulate(cells, self.header, style, disable_numparse=True, colalign=align or None)
        if len(shown) < len(rows):
            text += f"\n({len(rows) - len(shown)} more rows)"
        return text


class Report:
    """A result whose `_parts` are its paragraphs and tables."""

    def _parts(self) -> Iterator[str | Table]:
        raise NotImplementedError

    def _text(self, abridged: bool) -> str:
        return "\n\n".join(part if isinstance(part, str) else part.render("simple", abridged) for part in self._parts())

    def __repr__(self) -> str:
        return self._text(abridged=True)

    def _repr_html_(self) -> str:
        return "\n".join(map(_as_html, self._parts()))


def _as_html(part: str | Table) -> str:
    if isinstance(part, Table):
        return part.render("html")
    return f'<p style="white-space: pre-wrap">{html.escape(part)}</p>'


def unabridged(report: Report) -> str:
    """The text of a report, with every row of its tables."""
    return report._text(abridged=False)
