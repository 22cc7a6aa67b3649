"""What commands print: a report for people, or strict JSON and nothing else."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import click
import numpy as np

from convexreg import duals
from convexreg.certify.certificate import Certificate
from convexreg.errors import CertificationError, InputError
from convexreg.model.fit import Fit
from convexreg.model.path import Path
from convexreg.verify.audit.audit import Audit

MAX_COLUMNS_FOR_S = 200  # s needs the unpenalised fit, which beyond small least squares costs more than the fit


class Result(NamedTuple):
    text: str
    record: Any
    status: int = 0


def reported(command: Callable[..., Result]) -> Any:
    """Give a command --json, and turn its errors into a message and an exit status."""

    @click.option("--json", "as_json", is_flag=True, help="Print strict JSON.")
    @functools.wraps(command)
    def run(as_json: bool, **options: Any) -> None:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # a user's penalty may print
                result = command(**options)
        except KeyboardInterrupt:  # click's status for it, 1, would read as "not optimal"
            sys.exit(130)
        except (InputError, CertificationError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(2 if isinstance(error, InputError) else 3)
        click.echo(json.dumps(plain(result.record), indent=2, allow_nan=False) if as_json else result.text)
        sys.exit(result.status)

    return run


def plain(value: Any) -> Any:
    """JSON has no infinity, so that becomes the text "Infinity", and NaN becomes null."""
    if isinstance(value, Mapping):
        return {name: plain(entry) for name, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value


def by_name(names: Any, values: Any) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


def certificate_record(certificate: Certificate) -> dict[str, Any]:
    record: dict[str, Any] = {"ok": certificate.ok, "verdict": str(certificate.verdict)}
    for name, residual in certificate.residuals.items():
        record[name] = {"value": residual.value, "tolerance": residual.tolerance, "ok": residual.ok}
    return record


def fit_record(fit: Any) -> dict[str, Any]:
    record = {"coef": by_name(fit.model.names, fit.coef), "intercept": fit.intercept, "lam": fit.lam}
    record |= {"loss": fit.loss, "solver": fit.solver, "certificate": certificate_record(fit.certificate)}
    if not isinstance(fit, Fit):
        return record | {"label": fit.label}
    found = duals.multipliers(fit)
    if fit.model.problem.as_ridge and len(fit.coef) <= MAX_COLUMNS_FOR_S:
        record["s"] = fit.s
    return record | {
        "t": fit.t,
        "objective": fit.objective,
        "gradient": by_name(fit.model.names, found.gradient),
        "subgradient": by_name(fit.model.names, found.subgradient),
        "multipliers": [bound._asdict() for bound in (found.ball, *found.constraints)],
    }


def audit_record(report: Audit) -> dict[str, Any]:
    names = report.model.names
    fields = (
        "optimal",
        "cause",
        "explanation",
        "tol",
        "violation",
        "suboptimality",
        "distance",
        "implied_lam",
        "unique",
    )
    return {name: getattr(report, name) for name in fields} | {
        "violations": by_name(names, report.violations),
        "wrong_zeros": [names[j] for j in report.wrong_zeros],
        "wrong_nonzeros": [names[j] for j in report.wrong_nonzeros],
        "ranges": None if report.ranges is None else by_name(names, report.ranges),
        "optimum": fit_record(report.optimum),
    }


def path_record(path: Path) -> dict[str, Any]:
    return {
        "lams": path.lams,
        "ts": path.ts,
        "coef": by_name(path.model.names, path.coefs.T),
        "intercepts": path.intercepts,
        "knots": path.knots if path.complete else None,
        "changes": path.events() if path.complete else None,
    }
