"""The `convexreg` command."""

from __future__ import annotations

from typing import Any

import click

from convexreg import duals
from convexreg.cli import demo as demonstration
from convexreg.cli import models
from convexreg.cli.output import Result, fit_record, path_record, reported
from convexreg.errors import InputError
from convexreg.model import Model
from convexreg.report import unabridged


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="convexreg")
def main() -> None:
    """Regularised regression with KKT multipliers and a certificate.

    Exit status: 0 done, 1 not optimal (audit), 2 bad input, 3 no certified answer.
    """


@main.command()
@reported
def demo() -> Result:
    """Run the main job on embedded data."""
    return demonstration.run()


@main.command()
@models.data_options
@models.method_options
@click.option("--lam", type=float, help="The penalty's strength.")
@click.option("--t", type=float, help="The ball's radius.")
@click.option("--s", type=float, help="The radius, as a share of the unpenalised fit's.")
@click.option("--solver", default="auto", help="auto, reference, exact or a cvxpy solver.")
@reported
def fit(lam: Any, t: Any, s: Any, solver: str, **options: Any) -> Result:
    """Fit a table at one of --lam, --t and --s, and show the KKT conditions."""
    model = models.build(lam=lam, **options)
    if not isinstance(model, Model):
        if t is not None or s is not None:
            raise InputError("scad and mcp are not convex, so they take --lam only.")
        return Result(str(model), fit_record(model))
    if model.penalty is not None and [lam, t, s].count(None) != 2:
        raise InputError("Give exactly one of --lam, --t and --s.")
    found = model.solve(lam=lam, t=t, s=s, solver=solver)
    return Result(f"{found}\n\n{duals.multipliers(found)}\n\n{found.certificate}", fit_record(found))


@main.command()
@models.data_options
@models.method_options
@reported
def path(**options: Any) -> Result:
    """List a lasso's knots, or another method's fits on a grid of lam."""
    found = models.build(**options).path()
    return Result(unabridged(found), path_record(found))
