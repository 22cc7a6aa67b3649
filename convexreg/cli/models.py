"""From command-line options to a Model."""

from __future__ import annotations

import inspect
import runpy
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import numpy as np

from convexreg import conventions, datasets, losses, nonconvex
from convexreg.cli import tables
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.catalogue import CATALOGUE
from convexreg.model.model import Model

NONCONVEX = {"scad": nonconvex.scad, "mcp": nonconvex.mcp}
METHODS: dict[str, Callable[..., Any]] = CATALOGUE | NONCONVEX
FILE = click.Path(exists=True, dir_okay=False)
SPELLINGS = {  # what other packages call our options; the first that a package has is used
    "intercept": ("intercept", "fit_intercept"),
    "standardize": ("standardize", "normalize"),
    "weights": ("sample_weight", "weights"),
    "l1_ratio": ("l1_ratio", "L1_wt"),
    "groups": ("group",),
}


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


def stated(**given: Any) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in given.items() if value is not None}


def method_name(method: str | None) -> str:
    return (method or "lasso").lower().replace("-", "_")


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def load(file: str, y: str, x: str | None, weights: str | None) -> tuple[Array, Array, Array | None]:
    """(X, y, weights) from the named columns of a table."""
    table = tables.read(file)
    for line, cells in table.preamble:
        click.echo(f"Row {line} is above the header, and is not data: {' '.join(cells).strip()!r}", err=True)
    special = [tables.find(name, table.names, file) for name in (y, weights) if name is not None]
    if x is None:
        predictors = [j for j in range(len(table.names)) if j not in special]
    else:
        predictors = [tables.find(name, table.names, file) for name in x.split(",")]
    wanted = predictors + special
    if len(set(wanted)) < len(wanted):
        raise InputError("--x, --y and --weights name one column twice.")
    values, p = table.columns(wanted), len(predictors)
    X = datasets.named(values[:, :p], [table.names[j] for j in predictors])
    return X, values[:, p], None if weights is None else values[:, -1]


def build(file: str, y: str, x: str | None, weights: str | None, method: Any, penalty: Any, **given: Any) -> Any:
    """The Model or, for scad and mcp with `lam`, the stationary point."""
    X, response, w = load(file, y, x, weights)
    given, name = stated(**given), method_name(method)
    if name not in METHODS or (method and penalty):
        raise InputError(f"Give --penalty, or a --method from: {', '.join(METHODS)}.")
    function = Model if penalty else METHODS[name]
    accepted = inspect.signature(function).parameters
    for extra in given.keys() - {"intercept", "standardize", "loss", *accepted}:
        raise InputError(f"{_flag(extra)} does not apply to {penalty or name}.")
    if "loss" in given:
        if "sqrt" in name:
            raise InputError(f"{name} has its own loss, so --loss does not apply.")
        given["loss"] = _loss(given["loss"])
    if "groups" in given:
        given["groups"] = [label.strip() for label in given["groups"].split(",")]
    if "D" in given:
        given["D"] = _matrix(given["D"], X)
    if penalty:
        given["penalty"] = _function(penalty)
    for option in _required(function):
        if option not in given:
            where = " in `convexreg fit`" if option == "lam" else ""
            raise InputError(f"{name} needs --{option}{where}.")
    return function(X, response, weights=w, **given)


def _required(function: Callable[..., Any]) -> list[str]:
    """The parameters after X and y that have no default."""
    _, _, *parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]


def translate(
    convention: str,
    lam: float | None,
    params: list[str],
    file: str,
    y: str,
    x: str | None,
    weights: str | None,
    method: str | None,
    **given: Any,
) -> conventions.Translation:
    """The Model and lam for a package's parameters. Our options go by the package's names for them."""
    X, response, w = load(file, y, x, weights)
    strength = conventions.parameters(convention)[0]
    if lam is None:
        raise InputError("A convention takes --lam, not --t.")
    if method_name(method) != "lasso":
        raise _does_not_apply("--method", convention)
    settings = [Setting("--lam", strength, lam)]
    settings += [_from_option(convention, *option) for option in stated(**given, weights=w).items()]
    settings += [_from_param(convention, param) for param in params]
    translation = conventions.to_model(convention, X, response, **_merged(settings))
    P = translation.model.problem.separable
    if method is not None and (P is None or P.l2.any()):
        raise InputError(f"With these parameters, {convention}'s model is not a lasso. Leave out --method.")
    return translation


class Setting(NamedTuple):
    """The value of one of a package's parameters, and the option that gave it."""

    source: str
    name: str
    value: Any


def _from_option(convention: str, option: str, value: Any) -> Setting:
    spellings = SPELLINGS.get(option, ())
    if option == "l1_ratio" and conventions.lookup(convention) is conventions.glmnet:
        spellings = ("alpha",)  # which is the strength everywhere else
    for name in spellings:
        if name in conventions.parameters(convention):
            return Setting(_flag(option), name, value.split(",") if option == "groups" else value)
    raise _does_not_apply(_flag(option), convention)


def _from_param(convention: str, param: str) -> Setting:
    """NAME=VALUE, where VALUE may be a list with commas, and NAME may be spelt as in R."""
    spelling, _, text = param.partition("=")
    name = "lambda_" if spelling == "lambda" else spelling.replace(".", "_")
    if name not in conventions.parameters(convention):
        raise _does_not_apply(f"--param {spelling}", convention)
    values = [_value(word.strip()) for word in text.split(",")]
    return Setting(f"--param {spelling}", name, values if len(values) > 1 else values[0])


def _does_not_apply(option: str, convention: str) -> InputError:
    _, *others = conventions.parameters(convention)
    return InputError(f"{option} does not apply to {convention}. --param takes: {', '.join(others)}.")


def _merged(settings: list[Setting]) -> dict[str, Any]:
    """Each parameter's value. Two options may set one parameter only if they agree."""
    first: dict[str, Setting] = {}
    for setting in settings:
        earlier = first.setdefault(setting.name, setting)
        if earlier is not setting and not np.array_equal(earlier.value, setting.value):
            raise InputError(f"{earlier.source} and {setting.source} give one parameter two values. Keep one of them.")
    return {name: setting.value for name, setting in first.items()}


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
