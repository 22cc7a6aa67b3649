"""--plot FILE"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from convexreg.errors import InputError


def save(file: str | None, picture: str, subject: Any) -> None:
    if file is None:
        return
    if Path(file).suffix.lower() not in (".png", ".svg", ".pdf"):  # so a slip cannot replace a table
        raise InputError(f"--plot takes a .png, .svg or .pdf file, not {file!r}.")
    try:
        from matplotlib.figure import Figure

        from convexreg import plot
    except ImportError as error:
        raise InputError("--plot needs matplotlib: pip install matplotlib.") from error
    figure = Figure((8, 5), layout="constrained")
    getattr(plot, picture)(subject, ax=figure.subplots())
    try:
        figure.savefig(file, dpi=150)
    except OSError as error:
        raise InputError(f"{file} cannot be written: {error.strerror}.") from error
