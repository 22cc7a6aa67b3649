"""From command-line options to a Model."""

from __future__ import annotations

import inspect
import runpy
from collections.abc import Callable
from typing import Any

import click

from convexreg import conventions, datasets, losses, nonconvex
from convexreg.cli import tables
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model import catalogue as methods
from convexreg.model.model import Model

NONCONVEX = {"scad": nonconvex.scad, "mcp": nonconvex.mcp}
METHODS: dict[str, Callable[..., Any]] = methods.CATALOGUE | NONCONVEX
FILE = click.Path(exists=True, dir_okay=False)


def options(*decorators: Any) -> Any:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


data_options = options(
    click.argument("file", type=FILE),
    click.option("--y", required=True, metavar="COLUMN", help="The response."),
    click.option("--x", metavar="A,B", help="The predictors. [default: all other columns]"),
    click.option("--weights", metavar="COLUMN", help="Row weights."),
    click.option("--standardize/--no-standardize", default=None, help="Penalise standardised columns."),
    click.option("--intercept/--no-intercept", default=None, help="Fit an intercept. [default: yes]"),
)
method_options = options(
    click.option("--method", metavar="NAME", help=f"{', '.join(METHODS)}. [default: lasso]"),
    click.option("--penalty", metavar="FILE.py:NAME", help="Your own penalty. The file is run."),
    click.option("--loss", help="squared, huber:M, quantile:TAU, logistic, hinge or poisson."),
    click.option("--l1-ratio", type=float, help="The share of the l1 term."),
    click.option("--groups", metavar="A,A,B", help="One group label for each predictor."),
    click.option("--order", type=int, help="The order of the differences in trend_filter."),
    click.option("--gamma", type=float, help="For scad, mcp and the adaptive methods."),
    click.option("--D", "D", type=FILE, help="For generalized_lasso: a table with X's columns."),
)


def load(file: str, y: str, x: str | None, weights: str | None) -> tuple[Array, Array, Array | None]:
    table = tables.read(file)
    for line, cells in table.preamble:
        click.echo(f"Row {line} is above the header, and is not data: {' '.join(cells).strip()!r}", err=True)
    special = [tables.find(name, table.names, file) for name in (y, weights) if name is not None]
    chosen = [j for j in range(len(table.names)) if j not in special]
    if x is not None:
        chosen = [tables.find(name, table.names, file) for name in x.split(",")]
    if len({*chosen, *special}) < len(chosen) + len(special):
        raise InputError("--x, --y and --weights name one column twice.")
    values = table.columns([*chosen, *special])
    X = datasets.named(values[:, : len(chosen)], [table.names[j] for j in chosen])
    return X, values[:, len(chosen)], None if weights is None else values[:, -1]


def build(
    file: str, y: str, x: str | None, weights: str | None, method: str | None, penalty: str | None,
    lam: float | None = None, **given: Any,
) -> Any:  # fmt: skip
    """The Model or, for scad and mcp at `lam`, the stationary point."""
    X, response, w = load(file, y, x, weights)
    given = {name: value for name, value in given.items() if value is not None}
    name = (method or "lasso").lower().replace("-", "_")
    if name not in METHODS or (method and penalty):
        raise InputError(f"Give --penalty, or a --method from: {', '.join(METHODS)}.")
    function = Model if penalty else METHODS[name]
    accepted = inspect.signature(function).parameters
    for extra in given.keys() - {"intercept", "standardize", "loss", *accepted}:
        raise InputError(f"--{extra.replace('_', '-')} does not apply to {penalty or name}.")
    if "loss" in given and "sqrt" in name:
        raise InputError(f"{name} has its own loss, so --loss does not apply.")
    readers = {
        "loss": _loss,
        "groups": lambda text: [g.strip() for g in text.split(",")],
        "D": lambda path: _matrix(path, X),
    }
    given |= {option: read(given[option]) for option, read in readers.items() if option in given}
    given |= (
        {"penalty": _function(penalty)} if penalty else {"lam": lam} if name in NONCONVEX and lam is not None else {}
    )
    for option in list(accepted.values())[2:]:
        if option.default is option.empty and option.kind != option.VAR_KEYWORD and option.name not in given:
            raise InputError(
                f"{name} needs --{option.name}" + (" in `convexreg fit`." if option.name == "lam" else ".")
            )
    return function(X, response, weights=w, **given)


def translate(
    convention: str,
    lam: float | None,
    params: list[str],
    file: str,
    y: str,
    x: str | None,
    weights: str | None,
    **given: Any,
) -> conventions.Translation:
    """The Model and lam for a package's parameters. Our options go by the package's names for them."""
    X, response, w = load(file, y, x, weights)
    names, function = conventions.parameters(convention), conventions.lookup(convention)
    spellings = {
        "intercept": ("intercept", "fit_intercept"),
        "standardize": ("standardize", "normalize"),
        "weights": ("sample_weight", "weights"),
        "l1_ratio": ("l1_ratio", "L1_wt", *["alpha"] * (function is conventions.glmnet)),
        "groups": ("group",),
    }
    if lam is None:
        raise InputError("A convention takes --lam, not --t.")
    stated: dict[str, Any] = {names[0]: lam}
    for option, value in (given | {"weights": w}).items():
        if value is not None and (option, value if option == "method" else "") != ("method", "lasso"):
            if not (own := [name for name in spellings.get(option, ()) if name in names]):
                raise InputError(
                    f"--{option.replace('_', '-')} does not apply to {convention}. "
                    f"--param takes: {', '.join(names[1:])}."
                )
            stated[own[0]] = str(value).split(",") if option == "groups" else value
    for name, _, text in (param.partition("=") for param in params):
        values = [_value(word.strip()) for word in text.split(",")]
        stated[name] = values if len(values) > 1 else values[0]
    return conventions.to_model(convention, X, response, **stated)


def _value(word: str) -> Any:
    """A number, a truth value as R or Python writes it, or else the word itself."""
    if tables.NUMBER.fullmatch(word) or word.lower() in ("inf", "-inf"):
        return float(word)
    return {"t": True, "true": True, "f": False, "false": False}.get(word.lower(), word)


def _loss(text: str) -> Any:
    name, _, value = text.lower().partition(":")
    if name in ("huber", "quantile") and tables.NUMBER.fullmatch(value) and "," not in value:
        return getattr(losses, name)(float(value))
    if name in ("squared", "logistic", "hinge", "poisson") and not value:
        return getattr(losses, name)
    raise InputError(f"--loss {text!r} is not squared, huber:M, quantile:TAU, logistic, hinge or poisson.")


def _matrix(path: str, X: Any) -> Array:
    table = tables.read(path)
    return table.columns([tables.find(name, table.names, path) for name in X.columns])


def _function(where: str) -> Any:
    path, _, name = where.rpartition(":")
    if not path:
        raise InputError(f"--penalty takes FILE.py:NAME, not {where!r}.")
    try:
        found = runpy.run_path(path)
    except Exception as error:
        raise InputError(f"{path} could not be run: {type(error).__name__}: {error}") from error
    if name not in found:
        raise InputError(f"{path} defines no {name!r}.")
    return found[name]
