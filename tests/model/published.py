"""Fits by other packages on real, unscaled data, stored in `data/published.json`.

`python tests/model/published.py RSCRIPT` computes them anew. It needs R's glmnet and survival.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import real

import convexreg as cr
from convexreg import losses

STORE = Path(__file__).parents[1] / "data" / "published.json"


def cars():
    frame = real.table("datasets", "mtcars")
    return frame.drop(columns=["mpg", "qsec", "hp"]).to_numpy(float), frame[["mpg", "qsec", "hp"]].to_numpy(float)


def flowers():
    frame = real.table("datasets", "iris")
    return frame.iloc[:, :4].to_numpy(), frame.Species.to_numpy(str)


def voters():
    frame = real.table("carData", "BEPS")[:400]
    return frame.drop(columns=["vote", "gender"]).to_numpy(float), frame.vote.to_numpy(str)


def veterans():
    """Many of the times are tied."""
    frame = real.table("survival", "veteran")
    return frame[["trt", "karno", "diagtime", "age", "prior"]].to_numpy(float), frame[["time", "status"]].to_numpy(
        float
    )


def claims():
    return real.regression("MASS", "Insurance", "Claims", ["District", "Group", "Age"])


def exposure():
    return np.log(real.table("MASS", "Insurance").Holders.to_numpy())


WEIGHTS, FOLDS, CV_LAMBDAS = 1.0 + np.arange(137) % 3, np.arange(137) % 4, [0.3, 0.1, 0.02]

# name -> (our model, our lam, the data, what R is to evaluate). glmnet's lambda is lam / n, or lam / 2n for squares.
IN_R = {
    "glmnet mgaussian": (
        lambda: cr.multitask_lasso(*cars(), standardize=True),
        2 * 32 * 1.5,
        cars,
        "net(x, as.matrix(y), 'mgaussian', 1.5)",
    ),
    "glmnet multinomial": (
        lambda: cr.lasso(*voters(), loss=losses.multinomial, standardize=True),
        400 * 0.02,
        voters,
        "net(x, y[, 1], 'multinomial', 0.02)",
    ),
    "glmnet grouped multinomial": (
        lambda: cr.multitask_lasso(*flowers(), loss=losses.multinomial),
        150 * 0.03,
        flowers,
        "net(x, y[, 1], 'multinomial', 0.03, type.multinomial = 'grouped', standardize = FALSE)",
    ),
    "glmnet cox": (
        lambda: cr.lasso(*veterans(), loss=losses.cox, standardize=True),
        137 * 0.02,
        veterans,
        "net(x, Surv(y[, 1], y[, 2]), 'cox', 0.02, cox.ties = 'breslow')",
    ),
    "glmnet poisson": (
        lambda: cr.lasso(*claims(), loss=losses.poisson, offset=exposure(), standardize=True),
        64 * 0.8,
        claims,
        "net(x, y[, 1], 'poisson', 0.8, offset = exposure)",
    ),
    "survival coxph": (
        lambda: cr.ols(*veterans(), loss=losses.cox, weights=WEIGHTS, offset=np.sin(np.arange(137))),
        0,
        veterans,
        "coef(coxph(Surv(y[, 1], y[, 2]) ~ x + offset(sin(0:136)), weights = w, ties = 'breslow', eps = 1e-11))",
    ),
    "glmnet cv cox": (
        None,
        None,
        veterans,
        "cv.glmnet(x, Surv(y[, 1], y[, 2]), family = 'cox', lambda = lambdas, foldid = folds + 1, weights = w,"
        " cox.ties = 'breslow', control = tight)$cvm",
    ),
}
PREAMBLE = """suppressMessages({library(glmnet); library(survival)})
x <- as.matrix(read.csv('x.csv', header = FALSE)); y <- read.csv('y.csv', header = FALSE)
tight <- list(thresh = 1e-22, maxit = 1e8)
net <- function(x, y, family, lambda, ...) {
  found <- coef(glmnet(x, y, family, lambda = lambda, control = tight, ...))
  t(as.matrix(if (is.list(found)) do.call(cbind, found) else found))
}
"""


def in_python():
    """name -> (our model, our lam, a function that gives their intercepts and coefficients, a row a column)."""
    import statsmodels.api as sm
    from sklearn.linear_model import LogisticRegression, MultiTaskLasso

    def of(estimator, data):
        estimator.fit(*data)
        return np.vstack([estimator.intercept_, estimator.coef_.T])

    def poisson():
        X, y = claims()
        return sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=exposure()).fit(tol=1e-13).params

    def multinomial():
        X, y = voters()
        against_first = np.pad(sm.MNLogit(y, sm.add_constant(X)).fit(tol=1e-13, disp=0).params, ((0, 0), (1, 0)))
        return against_first - against_first.mean(axis=1, keepdims=True)  # which has the least ridge penalty

    return {
        "scikit-learn MultiTaskLasso": (
            lambda: cr.multitask_lasso(*cars()),
            2 * 32 * 2.0,
            lambda: of(MultiTaskLasso(2.0, tol=1e-15, max_iter=10**6), cars()),
        ),
        "scikit-learn multinomial": (
            lambda: cr.ridge(*flowers(), loss=losses.multinomial),
            1 / (2 * 3.0),
            lambda: of(LogisticRegression(C=3.0, solver="newton-cholesky", tol=1e-14), flowers()),
        ),
        "statsmodels MNLogit": (lambda: cr.ridge(*voters(), loss=losses.multinomial), 0, multinomial),
        "statsmodels Poisson": (lambda: cr.ols(*claims(), loss=losses.poisson, offset=exposure()), 0, poisson),
        "statsmodels PHReg": (
            lambda: cr.ols(*veterans(), loss=losses.cox),
            0,
            lambda: sm.PHReg(veterans()[1][:, 0], veterans()[0], veterans()[1][:, 1]).fit(tol=1e-13).params,
        ),
    }


def by_r(rscript, data, call):
    vectors = {"exposure": exposure(), "w": WEIGHTS, "folds": FOLDS, "lambdas": np.array(CV_LAMBDAS)}
    lines = [f"{name} <- c({', '.join(map(repr, values.tolist()))})" for name, values in vectors.items()]
    with tempfile.TemporaryDirectory() as folder:
        for name, values in zip(("x.csv", "y.csv"), data(), strict=True):
            np.savetxt(Path(folder) / name, values, "%s", ",")
        Path(folder, "fit.R").write_text("\n".join([PREAMBLE, *lines, f"cat(sprintf('%.17g', {call}))"]))
        return list(map(float, subprocess.check_output([rscript, "fit.R"], cwd=folder).split()))


if __name__ == "__main__":
    fits = {name: by_r(sys.argv[1], data, call) for name, (_, _, data, call) in IN_R.items()}
    fits |= {name: np.ravel(theirs()).tolist() for name, (_, _, theirs) in in_python().items()}
    STORE.write_text(
        "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(fit)}" for name, fit in fits.items()) + "\n}\n"
    )
