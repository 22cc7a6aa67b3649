"""The `convexreg` command."""

from __future__ import annotations

from typing import Any

import click

from convexreg import conventions, duals, select
from convexreg.cli import coefficients, demo, models, pictures
from convexreg.cli.output import Result, audit_record, fit_record, path_record, reported
from convexreg.errors import InputError
from convexreg.model.fit import Fit
from convexreg.report import unabridged
from convexreg.verify.audit.audit import audit

AUDIT_TOLERANCE = 1e-4  # as in `audit`: loose enough for a solver that stops early, or for printed coefficients

plot_option = click.option("--plot", type=click.Path(dir_okay=False), help="Save a picture: .png, .svg or .pdf.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="convexreg")
def main() -> None:
    """Regularised regression with KKT multipliers and a certificate.

    Exit status: 0 done, 1 not optimal (audit), 2 bad input, 3 no certified answer.
    """


@main.command("demo")
@reported
def demo_command() -> Result:
    """Run the main job on embedded data."""
    return demo.run()


@main.command()
@models.data_options
@models.method_options
@click.option("--lam", type=float, help="The penalty's strength.")
@click.option("--t", type=float, help="The ball's radius.")
@click.option("--s", type=float, help="The radius, as a share of the unpenalised fit's.")
@click.option("--select", "rule", type=click.Choice(["cv", "gcv"]), help="Choose lam from the data.")
@click.option("--folds", type=int, help="For --select cv. [default: 5]")
@click.option("--seed", type=click.IntRange(0), help="For --select cv. [default: 0]")
@click.option("--solver", default="auto", help="auto, reference, exact or a cvxpy solver.")
@plot_option
@reported
def fit(lam: Any, t: Any, s: Any, rule: Any, folds: Any, seed: Any, solver: str, plot: Any, **options: Any) -> Result:
    """Fit a table at one of --lam, --t, --s and --select, and show the KKT conditions."""
    cv_options = models.stated(folds=folds, seed=seed)
    if cv_options and rule != "cv":
        raise InputError(f"--{next(iter(cv_options))} applies only with --select cv.")
    strengths = models.stated(lam=lam, t=t, s=s, rule=rule)
    if models.method_name(options["method"]) in models.NONCONVEX:
        if strengths.keys() - {"lam"}:
            raise InputError("scad and mcp are not convex, so they take --lam only.")
        if solver.lower() != "auto":
            raise InputError("--solver does not apply to scad and mcp.")
        point = models.build(lam=lam, **options)
        pictures.save(plot, "kkt", point.lasso)
        return Result(str(point), fit_record(point))

    model = models.build(**options)
    if model.penalty is not None and len(strengths) != 1:
        raise InputError("Give exactly one of --lam, --t, --s and --select.")
    if rule is None:
        found = model.solve(lam=lam, t=t, s=s, solver=solver)
        pictures.save(plot, "kkt", found)
        return Result(_with_conditions(found), fit_record(found))

    chosen = select.cv(model, **cv_options) if rule == "cv" else select.gcv(model)
    found = model.solve(lam=chosen.best, solver=solver)
    pictures.save(plot, "selection", chosen)
    selection = {"rule": rule, "grid": chosen.grid, "score": chosen.score, "best": chosen.best}
    return Result(f"{chosen.summary}\n\n{_with_conditions(found)}", fit_record(found) | {"selection": selection})


def _with_conditions(fit: Fit) -> str:
    return f"{fit}\n\n{duals.multipliers(fit)}\n\n{fit.certificate}"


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
@click.option("--tol", default=AUDIT_TOLERANCE, show_default=True, help="The KKT violation allowed.")
@reported
def audit_command(coef: str, convention: Any, lam: Any, t: Any, params: Any, tol: float, **options: Any) -> Result:
    """Say whether another program's coefficients are optimal, and if not, why not."""
    method = models.method_name(options["method"])
    if (lam is None) == (t is None) and method != "ols":
        raise InputError("Give exactly one of --lam and --t.")
    preface = ""
    if convention is not None:
        model, ours = models.translate(convention, lam, params, **options)
        preface = f"{convention}'s strength {lam:g} is lam = {ours:.10g} here.\n\n"
        lam = ours
    elif params or method in models.NONCONVEX:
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
