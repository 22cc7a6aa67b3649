"""What all the pictures share. The colours stay apart for colour-blind readers."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt

from convexreg.errors import InputError
from convexreg.model.model import Model

BLUE, RED, GREEN, ORANGE, GREY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#777777"
SYMBOLS = {"lam": r"$\lambda$", "t": "$t$", "s": "$s$"}


def axes(ax: Any, title: str, x: str, y: str, size: tuple[float, float] = (8, 5)) -> Any:
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    ax.set_title(title, fontsize=15)
    ax.set_xlabel(x, fontsize=13)
    ax.set_ylabel(y, fontsize=13)
    ax.tick_params(labelsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def names_of(model: Model) -> list[str]:
    return [name.replace("$", r"\$") for name in model.problem.data.names]  # a name is text, never mathematics


def legend_below(ax: Any, fontsize: int = 12, y: float = -0.13) -> None:
    ax.legend(fontsize=fontsize, frameon=False, loc="upper center", bbox_to_anchor=(0.5, y), ncols=3)


def coefficient_label(model: Model) -> str:
    return "standardised coefficient" if model.standardize else "coefficient"


def require_one_penalty(model: Model) -> None:
    if model.problem.stated.several:
        raise InputError("This picture has an axis for one strength, and the model has several.")
