"""Real, unscaled data crossed with the catalogue, the losses, constraints and `standardize`.

Each seed draws one model and makes six calls on it: `solve` in three forms, `lambda_max`, `path` and
`cv`. None may be refused, and no fit may be worse than plain cvxpy's. The tests run a sample;
`python tests/sweep.py FIRST LAST` runs any range of seeds.
"""

import sys
import time
import warnings
from collections import Counter

import cvxpy as cp
import numpy as np
import oracle
import real

import convexreg as cr
from convexreg import losses


def polynomial():
    speed, distance = real.regression("datasets", "cars", "dist")
    return speed ** np.arange(1, 6), distance


def nearly_separable():
    frame = real.table("datasets", "iris")[50:]
    return frame.iloc[:, :4].to_numpy(), (frame.Species == "virginica").to_numpy(float)


def rows(count, *source):
    X, y = real.regression(*source)
    return X[:count], y[:count]


DATA = {
    "Seatbelts": lambda: real.regression(
        "datasets", "Seatbelts", "drivers", ["front", "rear", "kms", "PetrolPrice", "law"]
    ),
    "Hitters": lambda: real.regression("ISLR", "Hitters", "Salary"),
    "Housing": lambda: real.regression("Ecdat", "Housing", "price"),
    "longley": cr.datasets.longley,
    "polynomial": polynomial,
    "spectra": real.spectra,
    "iris": nearly_separable,
    "Boston": real.boston,
    "hospital": cr.datasets.hospital,
    "diabetes": cr.datasets.diabetes,
    "mtcars": lambda: real.regression("datasets", "mtcars", "mpg"),
    "swiss": lambda: real.regression("datasets", "swiss", "Fertility"),
    "airquality": lambda: real.regression("datasets", "airquality", "Ozone"),
    "LifeCycleSavings": lambda: real.regression("datasets", "LifeCycleSavings", "sr"),
    "quakes": lambda: rows(300, "datasets", "quakes", "stations"),
    "attitude": lambda: real.regression("datasets", "attitude", "rating"),
    "USJudgeRatings": lambda: real.regression("datasets", "USJudgeRatings", "RTEN"),
    "UScrime": lambda: real.regression("MASS", "UScrime", "y"),
    "Pima": lambda: real.regression("MASS", "Pima.tr", "glu"),
    "quine": lambda: real.regression("MASS", "quine", "Days"),
    "College": lambda: rows(250, "ISLR", "College", "Apps"),
    "Credit": lambda: rows(250, "ISLR", "Credit", "Balance"),
}
METHODS = {name: method for name, method in cr.model.catalogue.CATALOGUE.items() if name != "ols"}
LOSSES = ["squared", "squared", "huber", "quantile", "logistic", "poisson", "hinge"]
CONSTRAINTS = ["none", "none", "sum", "sign", "ball"]


def draw(seed):
    """A label, and a function that makes the model."""
    rng = np.random.default_rng(seed)
    data = list(DATA)[seed % len(DATA)]
    method, loss, constraint = (str(rng.choice(list(choices))) for choices in (METHODS, LOSSES, CONSTRAINTS))
    (X, y), options = map(np.asarray, DATA[data]()), {"standardize": bool(rng.integers(2))}
    p, loss = X.shape[1], "square_root" if "sqrt" in method else loss
    y = y if data == "iris" or loss not in ("logistic", "hinge") else 1.0 * (y > np.median(y))
    if loss != "square_root":
        options["loss"] = {"huber": losses.huber(y.std() / 2), "quantile": losses.quantile(0.3)}.get(loss) or getattr(
            losses, loss
        )
    sd = X.std(axis=0)
    radius = 0.7 * (1.0 if loss in ("logistic", "hinge") else y.std() / y.mean() if loss == "poisson" else y.std())
    options["constraints"] = {
        "sum": lambda b: [cp.sum(b) == 0],
        "sign": lambda b: [b[: p // 2] >= 0],
        "ball": lambda b: [cp.norm2(cp.multiply(sd, b)) <= radius],
    }.get(constraint)
    if "group" in method:
        options["groups"] = np.arange(p) // 3
    if method == "generalized_lasso":
        options["D"] = np.vstack([np.diff(np.eye(p), axis=0), np.eye(p)[::2] + 0.5 * np.eye(p, k=1)[::2]])
    if "adaptive" in method:  # marginal fits, since the unpenalised one may not exist
        options["initial"] = (y - y.mean()) @ X / sd**2 / len(y)
    label = f"{data}, {method}, {loss}, {constraint}" + ", standardised" * options["standardize"]
    return label, lambda: METHODS[method](X, y, **options)


def assert_least(fit):
    """Hold a fit to plain cvxpy, with the losses that have a scale of their own written at unit scale."""
    model, y = fit.model, fit.model.y
    loss, centre = None, y.mean()
    if model.loss is losses.poisson:
        centre = np.log(y.mean())

        def loss(eta, y):
            return y.mean() * cp.exp(eta - centre) - cp.multiply(y, eta)
    elif getattr(model.loss, "args", None) == (y.std() / 2,):

        def loss(eta, y):
            return y.var() * cp.huber((y - eta) / y.std(), 0.5)

    oracle.assert_least(fit, 1e-9, oracle.attempts(model, fit.lam, loss, centre))


def calls(model, rng):
    """Each call's name, and a function that makes it and checks what it returns."""
    seen = {}

    def lambda_max():
        if 0 < (top := model.lambda_max) < np.inf:
            assert_least(model.solve(lam=top))
            assert model.solve(lam=0.99 * top).t > model.solve(lam=top).t

    def path():
        seen["path"] = found = model.path()
        assert (np.diff(found.ts) >= -1e-7 * found.ts[1:]).all()
        seen["at"] = rng.integers(len(found) // 3, len(found))

    def penalty_form():
        seen["fit"] = fit = model.solve(lam=seen["path"].lams[seen["at"]] * 1.1)
        assert_least(fit)

    def in_a_ball(**strength):
        fit = model.solve(**strength)
        assert fit.t <= fit.strength.value * (1 + 1e-9) and (fit.lam == 0 or fit.t >= fit.strength.value * (1 - 1e-9))
        if fit.lam < np.inf:
            assert_least(fit)

    def share():
        # Where the classes are separable there is no s, so take a ball beyond the path's end.
        in_a_ball(s=rng.uniform(0.1, 1)) if model.full_radius else in_a_ball(t=1.5 * seen["path"].ts[-1])

    def cv():
        assert np.isfinite(
            cr.select.cv(model, lams=seen["path"].lams[:: 1 + len(seen["path"]) // 5], folds=3).score
        ).all()

    return {
        "lambda_max": lambda_max,
        "path": path,
        "lam": penalty_form,
        "t": lambda: in_a_ball(t=0.8 * seen["path"].ts[seen["at"]]),
        "s": share,
        "cv": cv,
    }


def outcomes(seed):
    """call -> what went wrong, or None."""
    found = {}
    for name, call in calls(draw(seed)[1](), np.random.default_rng([seed, 1])).items():
        try:
            with warnings.catch_warnings(action="ignore", category=cr.AccuracyWarning):
                found[name] = call()
        except (cr.InputError, cr.CertificationError, AssertionError, KeyError) as error:
            found[name] = f"{type(error).__name__}: {' '.join(str(error).split())[:170]}"
    return found


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        start = time.perf_counter()
        for name, fault in outcomes(seed).items():
            tally[fault.split(":")[0] if fault else "right"] += 1
            if fault:
                print(seed, draw(seed)[0], "|", name, "|", fault, flush=True)
        if (seconds := time.perf_counter() - start) > 15:
            print(seed, draw(seed)[0], f"took {seconds:.0f} s", flush=True)
    print(dict(tally))
