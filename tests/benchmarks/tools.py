"""The tools' own targets, and problems at scale."""

import multiprocessing
import resource
import subprocess
import sys
import time
import warnings

import numpy as np
import scipy.sparse as sp
from timing import ms, problem, row, timed

import convexreg as cr


def tools(options):
    from sklearn import linear_model

    def report(label, work, peers=None):
        if options.only in label:
            with warnings.catch_warnings(action="ignore"):
                ours, theirs = (timed(work, 3)[0], {name: timed(peer, 3)[0] for name, peer in (peers or {}).items()})
            row(label, ms(ours), "; ".join(f"{name} {ms(t)} ({t / ours:.2f}x)" for name, t in theirs.items()))

    def python(*words):
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    row("work", "ours, ms", "peers, ms", header=True)
    report("import", python("-c", "import convexreg"), {"import cvxpy": python("-c", "import cvxpy")})
    report("convexreg demo", python("-m", "convexreg", "demo"))
    for n, p in ((5000, 500), (200, 5000)):
        X, y = problem(n, p, "AR", options.seed)
        lams = cr.lasso(X, y).lambda_max * np.geomspace(1, 1e-3 if n > p else 1e-2, 100)
        peers = {
            "LassoCV": linear_model.LassoCV(alphas=lams / (2 * n), tol=1e-8, max_iter=10**5),
            "LassoLarsCV": linear_model.LassoLarsCV(),
        }
        fits = {name: lambda peer=peer, X=X, y=y: peer.fit(X, y) for name, peer in peers.items()}
        report(f"5-fold CV, {n} x {p}", lambda X=X, y=y, lams=lams: cr.select.cv(cr.lasso(X, y), lams=lams).fit, fits)
    fit = cr.lasso(*cr.datasets.diabetes(), standardize=True).solve(s=0.5)
    report("1,000 bootstrap fits, diabetes", lambda: cr.inference.bootstrap(fit))
    for label, keep in (("a signal", 1), ("noise", 0)):
        X, y = problem(200, 30, "AR", options.seed)
        y = y if keep else np.random.default_rng(options.seed).normal(size=200)
        report(f"best subset of 30 columns, y is {label}", lambda X=X, y=y: cr.select.best_subset(cr.ols(X, y)).fits)
    report(
        "1,000 falsify trials",
        lambda: cr.falsify(lambda X, y, t: cr.closed_form.orthonormal_lasso(X.T @ y, t), design="orthonormal"),
    )
    X, y = problem(200, 1000, "none", options.seed)
    path = cr.lasso(X, y).path()
    lam = path.lams[np.argmax(np.count_nonzero(path.coefs, axis=1) >= 50)]
    report("exact.solve, 200 x 1000, 50 active", lambda: cr.exact.solve(cr.lasso(X, y), lam=lam))
    X, y = problem(1000, 10000, "AR", options.seed)
    fit = cr.lasso(X, y).solve(lam=cr.lasso(X, y).lambda_max / 20)
    report("audit, 1000 x 10000, printed", lambda: str(cr.audit(cr.lasso(X, y), fit.coef, lam=fit.lam)))


def sparse_lasso(rng):
    X = sp.random_array((20_000, 500_000), density=5e-4, format="csc", rng=rng)
    y = X[:, :300] @ rng.normal(size=300) + 0.05 * rng.normal(size=20_000)
    start = time.perf_counter()
    model = cr.lasso(X, y)
    return start, model.solve(lam=model.lambda_max / 20)


def slope(rng):
    X = rng.normal(size=(200, 20_000))
    y = X[:, :20].sum(axis=1) + rng.normal(size=200)
    cr.slope(X[:, :60], y).solve(lam=20)  # loads the compiled code
    start = time.perf_counter()
    model = cr.slope(X, y)
    return start, model.solve(lam=model.lambda_max / 20)


def tall(rng):
    import dask.array as da

    X = da.random.default_rng(0).normal(size=(20_000_000, 50), chunks=(100_000, 50))
    y = X[:, :5].sum(axis=1) + da.random.default_rng(1).normal(size=20_000_000, chunks=100_000)
    return time.perf_counter(), cr.lasso(X, y).solve(s=0.5)


def measured(work, seed):
    start, fit = work(np.random.default_rng(seed))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (f"{time.perf_counter() - start:.1f}", f"{peak:.2f}", len(fit.active), f"{fit.certificate.worst:.0e}")


def scale(options):
    row("problem", "seconds", "peak GB of the process", "non-zero", "KKT residual", header=True)
    problems = {
        "sparse lasso, 20,000 x 500,000": sparse_lasso,
        "SLOPE, 200 x 20,000": slope,
        "Dask, 20 million x 50": tall,
    }
    for label, work in problems.items():
        if options.only in label:
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                row(label, *pool.apply(measured, (work, options.seed)))
