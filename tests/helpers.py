"""Reference cases and simulated data that several test files share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import convexreg as cr
from convexreg import losses, penalties
from convexreg.routes import table as routes

DATA = Path(__file__).parent / "data"
ROOT = DATA.parent.parent
CASES = {path.stem: json.loads(path.read_text()) for path in sorted(DATA.glob("cases/*.json"))}
SOLVERS = [name for name in ("CLARABEL", "OSQP", "ECOS") if name in routes.installed()]
B0 = np.array([0.5, 1, 5, 6])


def table(name):
    embedded = Path(cr.datasets.__file__).with_name(name)
    return embedded if embedded.exists() else DATA / "tables" / name


def data_of(case):
    frame = pd.read_csv(table(case["data"]["file"]), float_precision="round_trip")
    y = frame[case["data"]["y"]].to_numpy(float)
    return (frame[case["data"]["x"]].to_numpy(float) if case["data"]["x"] else np.eye(len(y))), y


def model_of(case, fit):
    """(model, strength) from a case's canonical form."""
    (X, y), spec = data_of(case), case["problem"]
    loss = losses.quantile(spec["tau"]) if spec["tau"] else getattr(losses, spec["loss"])
    options = {"loss": loss, "intercept": spec["intercept"], "weights": spec["weights"]}
    options["constraints"] = None if spec["lower"] is None else penalties.nonnegative
    lam = fit["lam1"] + fit["lam2"]
    if spec["penalty"] == "none":
        return cr.ols(X, y, **options), {}
    if spec["penalty"] == "group":
        return cr.group_lasso(X, y, spec["groups"], **options), {"lam": lam}
    if spec["penalty"] == "difference":
        return cr.trend_filter(X, y, spec["order"], **options), {"lam": lam}
    options["standardize"] = spec["scale_rule"] == "sd_n"
    s = np.array(spec["scale"] if spec["scale_rule"] in ("l2", "sd_n1") else np.ones(X.shape[1]))
    v = np.array(spec["penalty_weights"] or 1)
    r = {"l1": 1, "l2": 0}.get(spec["penalty"], fit["lam1"] / (lam or 1))
    model = cr.Model(X, y, penalties.elastic_net(r, v * s, v * s**2), **options)
    return model, {"lam": lam} if fit["bound"] is None else {"t": fit["bound"]}


def tolerance(case, fit):
    check = case["check"]
    return 10 * max(check["max_abs_diff"], check["exact_abs_diff"] or 0) + 1e-12 * np.abs(fit["coef"]).max()


def simulated(seed, n=40, p=8, correlation=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (1 - correlation) ** 0.5 + rng.normal(size=(n, 1)) * correlation**0.5
    truth = np.pad([2, 2, 2, 0, 0, -1, 0, 0.5], (0, p))[:p]
    return X, 3 + X @ truth + rng.normal(size=n)


def close(actual, expected, rtol=1e-10):
    """Equal to `rtol` of the largest expected entry."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=rtol * np.abs(expected).max())
