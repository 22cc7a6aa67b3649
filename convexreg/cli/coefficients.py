"""Coefficients as R, Julia and MATLAB write them: a column, a row, or names with values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from convexreg.cli import tables
from convexreg.declarations.inputs import Array
from convexreg.errors import InputError

INTERCEPTS = ("(intercept)", "intercept", "const", "_cons")


def _is_value(cell: str) -> bool:
    return bool(tables.NUMBER.fullmatch(cell)) or cell.casefold() in tables.MISSING  # R prints a sparse 0 as "."


def _rows(path: str) -> list[tables.Row]:
    from clevercsv.dialect import SimpleDialect

    # Whole lines first: dialect detection would split a lone 5.8e-02, and misses aligned columns.
    lines = tables.rows_of(path, SimpleDialect("", "", ""))
    words = [(i, [word.strip('"') for word in cells[0].split()]) for i, cells in lines]
    body = [cells for _, cells in words[-max(len(words) // 2, 1) :]]
    plain = all(_is_value(cells[-1]) and not cells[-1].count(",") for cells in body)
    plain = plain and not any(mark in cells[0] for _, cells in lines[-1:] for mark in ",;\t")
    if plain or (
        all(len(cells) == 1 and _is_value(cells[0]) for cells in body)
        and len(words) > 1
        and all(c[0].count(",") <= 1 for c in body)
        and not any(c[0].split(",")[0] == str(k) for k, c in enumerate(body[-1:], len(words) - 1))
    ):
        if all(_is_value(cell) for cell in words[-1][1]):
            return words
        return [(i, [" ".join(cells[:-1]).strip('" '), cells[-1]]) for i, cells in words]
    return [(i, cells if cells[-1] else cells[:-1]) for i, cells in tables.rows_of(path)]


def read(path: str, names: Sequence[str]) -> tuple[Array, float | None]:
    """(coef, intercept). Without names, one number more than there are columns is a leading intercept."""
    rows = _rows(path)
    last = rows[-1][1]
    if sum(map(_is_value, last)) > 1 and sum(_is_value(cells[-1]) for _, cells in rows) == 1:  # one row
        header = rows[-2][1] if len(rows) > 1 else []
        count = len([cell for cell in header if cell]) or sum(map(_is_value, last))
        entries = [
            (rows[-1][0], name, cell)
            for name, cell in zip(header[-count:] or [""] * count, last[-count:], strict=False)
        ]
        if len(last) > count + 1 or len(last) < count:
            raise InputError(f"{path} has {count} names, but {len(last)} values.")
    else:
        first = next((k for k, (_, cells) in enumerate(rows) if _is_value(cells[-1])), len(rows))
        entries = [(i, cells[-2] if len(cells) > 1 else "", cells[-1]) for i, cells in rows[first:]]
        entries = (
            entries[1:] if len(last) > 1 and len(entries) > 1 and not entries[0][1] and entries[1][1] else entries
        )  # pandas heads a column "0"
        if any(sum(map(_is_value, cells[1:])) > 1 for _, cells in rows[first:]):
            raise InputError(f"{path} holds several sets of coefficients. Save those of one lambda.")
    values = tables.numbers(
        ["0" if cell == "." else cell for *_, cell in entries], lambda k: f"{path}, row {entries[k][0]}, entry {k + 1}"
    )
    labels = [name for _, name, _ in entries]
    known = {tables.key(name) for name in names}
    counted = [label.lstrip("VvXx") for label in labels if tables.key(label) not in INTERCEPTS]
    in_order = any(counted == [str(k) for k in range(start, start + len(counted))] for start in (0, 1))
    if not any(labels) or (in_order and not known & set(map(tables.key, labels))):
        if len(values) - len(names) not in (0, 1):
            raise InputError(f"{path} has {len(values)} numbers, but the table has {len(names)} predictors.")
        at = next((k for k, label in enumerate(labels) if tables.key(label) in INTERCEPTS), 0)
        return (values, None) if len(values) == len(names) else (np.delete(values, at), float(values[at]))
    found: dict[int, float] = {}
    for (row, label, _), value in zip(entries, values, strict=True):
        constant = tables.key(label) in INTERCEPTS and tables.key(label) not in known
        j = -1 if constant else tables.find(label, names, f"For {path}, row {row}: the table")
        if j in found:
            raise InputError(f"{path}, row {row}: {label!r} is repeated.")
        found[j] = value
    if missing := [name for j, name in enumerate(names) if j not in found]:
        raise InputError(f"{path} has no coefficient for {missing[0]!r}. Add it, or leave that column out with --x.")
    return np.array([found[j] for j in range(len(names))]), found.get(-1)
