"""The `convexreg` command."""

from __future__ import annotations

from typing import Any

import click

from convexreg import conventions, duals, select
from convexreg.cli import coefficients, models, pictures
from convexreg.cli import demo as demonstration
from convexreg.cli.output import Result, audit_record, fit_record, path_record, reported
from convexreg.errors import InputError
from convexreg.model.model import Model
from convexreg.report import unabridged
from convexreg.verify.audit.audit import audit

plot_option = click.option("--plot", type=click.Path(dir_okay=False), help="Save a picture: .png, .svg or .pdf.")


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
@click.option("--select", "rule", type=click.Choice(["cv", "gcv"]), help="Choose lam from the data.")
@click.option("--folds", default=5, show_default=True, help="For --select cv.")
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True, help="For --select cv.")
@click.option("--solver", default="auto", help="auto, reference, exact or a cvxpy solver.")
@plot_option
@reported
def fit(lam: Any, t: Any, s: Any, rule: Any, folds: int, seed: int, solver: str, plot: Any, **options: Any) -> Result:
    """Fit a table at one of --lam, --t, --s and --select, and show the KKT conditions."""
    model = models.build(lam=lam, **options)
    if not isinstance(model, Model):
        if [t, s, rule].count(None) < 3:
            raise InputError("scad and mcp are not convex, so they take --lam only.")
        pictures.save(plot, "kkt", model.lasso)
        return Result(str(model), fit_record(model))
    if model.penalty is not None and [lam, t, s, rule].count(None) != 3:
        raise InputError("Give exactly one of --lam, --t, --s and --select.")
    chosen = rule and (select.cv(model, folds=folds, seed=seed) if rule == "cv" else select.gcv(model))
    found = model.solve(lam=chosen.best if chosen else lam, t=t, s=s, solver=solver)
    pictures.save(plot, *(("selection", chosen) if chosen else ("kkt", found)))
    text, record = (f"{found}\n\n{duals.multipliers(found)}\n\n{found.certificate}", fit_record(found))
    if chosen:
        text = f"{chosen.summary}\n\n{text}"
        record["selection"] = {"rule": rule, "grid": chosen.grid, "score": chosen.score, "best": chosen.best}
    return Result(text, record)


@main.command()
@models.data_options
@models.method_options
@plot_option
@reported
def path(plot: Any, **options: Any) -> Result:
    """List a lasso's knots, or another method's fits on a grid of lam."""
    found = models.build(**options).path()
    pictures.save(plot, "path", found)
    return Result(unabridged(found), path_record(found))


@main.command("audit")
@models.data_options
@models.method_options
@click.option("--coef", required=True, type=models.FILE, help="A column, a row, or names with values.")
@click.option(
    "--convention", metavar="PACKAGE", help=f"Whose parameters these are: {', '.join(conventions.CONVENTIONS)}."
)
@click.option("--lam", type=float, help="The strength: the package's lambda or alpha, or else our lam.")
@click.option("--t", type=float, help="The ball's radius, without a convention.")
@click.option("--param", "params", multiple=True, metavar="NAME=VALUE", help="Any other parameter of the package.")
@click.option("--tol", default=1e-4, show_default=True, help="The KKT violation allowed.")
@reported
def audit_command(coef: str, convention: Any, lam: Any, t: Any, params: Any, tol: float, **options: Any) -> Result:
    """Say whether another program's coefficients are optimal, and if not, why not."""
    if (lam is None) == (t is None) and options["method"] != "ols":
        raise InputError("Give exactly one of --lam and --t.")
    preface = ""
    if convention is not None:
        model, ours = models.translate(convention, lam, params, **options)
        preface, lam = f"{convention}'s strength {lam:g} is lam = {ours:.10g} here.\n\n", ours
    elif params or options["method"] in models.NONCONVEX:
        raise InputError("--param needs --convention, and only a convex method can be audited.")
    else:
        model = models.build(**options)
    values, intercept = coefficients.read(coef, model.names)
    report = audit(model, values, intercept=intercept, lam=lam, t=t, tol=tol)
    return Result(f"{preface}{report}", audit_record(report), int(not report.optimal))


@main.command("papers")
@reported
def papers_command() -> Result:
    """Test every checkable claim of the WPI report and of Xia (2015)."""
    from convexreg.papers import verdicts

    found = verdicts()
    return Result(str(found), [verdict._asdict() for verdict in found.verdicts])
