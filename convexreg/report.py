"""Results that print as text in a terminal and as tables in a notebook."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

MAX_ROWS = 60


def number(value: Any, digits: int = 10) -> str:
    """A table cell: numbers to `digits` significant digits, None and NaN as n/a."""
    if value is None or value != value:
        return "n/a"
    return f"{value + 0.0:.{digits}g}" if isinstance(value, float) else str(value)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]
    limit: int | None = MAX_ROWS

    def render(self, style: str) -> str:
        from tabulate import tabulate

        rows = list(self.rows)
        shown = rows[: self.limit]
        columns = zip(*shown, strict=True)
        align = ["left" if all(isinstance(v, str) for v in c) else "right" for c in columns]
        cells = [[number(value) for value in row] for row in shown]
        text = tabulate(cells, self.header, style, disable_numparse=True, colalign=align or None)
        return text + (f"\n({len(rows) - len(shown)} more rows)" if len(rows) > len(shown) else "")


class Report:
    """A result whose `_parts` are its paragraphs and tables."""

    def _parts(self) -> Iterator[str | Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(p if isinstance(p, str) else p.render("simple") for p in self._parts())

    def _repr_html_(self) -> str:
        return "\n".join(
            f'<p style="white-space: pre-wrap">{html.escape(part)}</p>'
            if isinstance(part, str)
            else part.render("html")
            for part in self._parts()
        )


def unabridged(report: Report) -> str:
    """The text of a report, with every row of its tables."""
    parts = report._parts()
    return "\n\n".join(p if isinstance(p, str) else p._replace(limit=None).render("simple") for p in parts)
