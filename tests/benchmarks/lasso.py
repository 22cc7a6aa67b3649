"""The lasso and the elastic net, against the specialists.

Everyone gets the same arrays and fits an intercept; a peer without one is timed with its centring.
"""

import math
import subprocess
import tempfile
import tracemalloc
import warnings
from itertools import product
from pathlib import Path

import celer
import numpy as np
import skglm
from sklearn import linear_model
from timing import ms, patiently, problem, row, summarise, timed

import convexreg as cr

SHAPES = [(442, 10), (5000, 500), (200, 5000), (500, 20000), (1000, 10000)]
OTHER_SHAPES = [(1000, 30), (20000, 200), (100, 2000), (700, 700), (350, 30000)]
GLMNET = """
a <- commandArgs(TRUE); suppressMessages(library(glmnet)); v <- readBin(a[1], "double", 2e8)
n <- v[1]; p <- v[2]; m <- v[3]; r <- v[4]; alphas <- v[5:(4 + m)]; y <- v[(5 + m):(4 + m + n)]
X <- matrix(v[-(1:(4 + m + n))], n); s <- sqrt(mean((y - mean(y))^2)); best <- Inf; spent <- 0
lambda <- alphas * (r + (1 - r) * s); glmnet.control(fdev = 0, devmax = 1); cat("ready\\n")
while (spent < 0.3) { start <- Sys.time()
  f <- glmnet(X, y, alpha = r / (r + (1 - r) * s), lambda = lambda, standardize = FALSE,
              thresh = as.numeric(a[2]), maxit = 1e8)
  took <- as.numeric(Sys.time() - start, units = "secs"); best <- min(best, took); spent <- spent + took }
writeBin(c(best, as.vector(as.matrix(f$beta))), a[3])
"""
ADELIE = """
import sys, time, adelie, numpy as np
v = np.fromfile(sys.argv[1]); n, p, m = map(int, v[:3]); r = v[3]; y = v[4 + m : 4 + m + n]
X = v[4 + m + n :].reshape(p, n).T; times = []; print("ready", flush=True)
while sum(times) < 0.3:
    start = time.perf_counter()
    f = adelie.grpnet(X, adelie.glm.gaussian(y), alpha=r, lmda_path=v[4 : 4 + m], tol=float(sys.argv[2]), adev_tol=1,
                      ddev_tol=0, early_exit=False, progress_bar=False, max_iters=10**8)
    times.append(time.perf_counter() - start)
np.append(min(times), f.betas.toarray()).tofile(sys.argv[3])
"""


def gap(X, y, coefs, lams, r):
    """The largest duality gap over the objective, from the rescaled residual, for anybody's answer."""
    if coefs is None or len(coefs) != len(lams):
        return math.inf
    X, y, ridge, bound = X - X.mean(axis=0), y - y.mean(), (1 - r) * lams, r * lams
    residuals = y - coefs @ X.T
    pull = 2 * (residuals @ X - ridge[:, None] * coefs)
    shrink = np.minimum(1, bound / np.abs(pull).max(axis=1))
    smooth, l1 = ((residuals**2).sum(axis=1) + ridge * (coefs**2).sum(axis=1), bound * np.abs(coefs).sum(axis=1))
    return (((1 - shrink) ** 2 * smooth + l1 - shrink * (pull * coefs).sum(axis=1)) / (smooth + l1)).max()


def python_peers(X, y, alphas, r):
    """name -> (function of a tolerance, the default one, tighter ones in the order to try)."""

    def centred():
        Z = np.array(X, order="F")
        Z -= Z.mean(axis=0)
        return Z, y - y.mean()

    def descent(tol):
        return linear_model.enet_path(*centred(), l1_ratio=r, alphas=alphas, tol=tol, max_iter=10**6, copy_X=False)[1].T

    def lars(_):
        knots, _, B = linear_model.lars_path(
            *centred(), method="lasso", Gram="auto", alpha_min=alphas[-1], max_iter=10**5, copy_X=False
        )
        at = np.interp(-alphas, -knots, np.arange(len(knots)))
        low = at.astype(int)
        return (B[:, low] * (1 + low - at) + B[:, np.minimum(low + 1, len(knots) - 1)] * (at - low)).T

    def working_sets(tol):
        return celer.celer_path(*centred(), "lasso", alphas=alphas, l1_ratio=r, tol=tol, max_iter=1000, prune=True)[1].T

    def anderson(tol):
        solver, (Z, z) = (skglm.solvers.AndersonCD(tol=tol, max_iter=1000, fit_intercept=False), centred())
        penalty = skglm.penalties.L1(alphas[0]) if r == 1 else skglm.penalties.L1_plus_L2(alphas[0], r)
        return solver.path(Z, z, skglm.datafits.Quadratic(), penalty, alphas)[1].T

    tight = (1e-8, 1e-9, 1e-10, 1e-12)
    peers = {
        "sklearn CD": (descent, 1e-4, tight),
        "celer": (working_sets, 1e-6, tight),
        "skglm": (anderson, 1e-4, tight),
    }
    return peers | ({"lars_path": (lars, 0, (0,))} if r == 1 else {})


def outside(command, folder, tol, limit, p):
    """A peer in a process of its own, which times itself once it has loaded the data."""
    out = folder / "out"
    out.unlink(missing_ok=True)
    with subprocess.Popen(
        [*command, folder / "in", str(tol), out], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        run.stdout.readline()
        try:
            run.wait(limit + 1)
        except subprocess.TimeoutExpired:
            run.kill()
            return limit, None
    if not out.exists():
        return math.inf, None
    values = np.fromfile(out)
    return values[0], values[1:].reshape(-1, p)


def race(X, y, lams, r, limit, options, defaults):
    """The fastest peer at a gap of 1e-8 or its tightest setting, and each one's default run."""
    n, p = X.shape
    alphas, mix = lams * (r / 2 + 1 - r) / n, r / 2 / (r / 2 + 1 - r)
    peers = {
        name: (lambda tol, limit, f=f: patiently(lambda: f(tol), limit), *tols)
        for name, (f, *tols) in python_peers(X, y, alphas, mix).items()
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.concatenate([[n, p, len(lams), mix], alphas, y, X.ravel("F")]).tofile(folder / "in")
        for name, program, code in (("glmnet", options.rscript, GLMNET), ("adelie", options.adelie_python, ADELIE)):
            if program:
                (folder / name).write_text(code)
                command = [program, folder / name]
                peers[name] = (
                    lambda tol, limit, c=command: outside(c, folder, tol, limit, p),
                    1e-7,
                    (1e-14, 1e-17, 1e-20),
                )
        best, usual = (limit, "none in time", math.nan), {}
        for name, (run, default, tight) in sorted(peers.items(), key=lambda peer: peer[0] != "lars_path"):
            for tol in tight:
                seconds, coefs = run(tol, best[0])
                if coefs is None or seconds > best[0]:
                    break
                if (reached := gap(X, y, coefs, lams, r)) <= 1e-8 or tol == tight[-1]:
                    best = seconds, name, reached
                    break
            if defaults and default:
                seconds, coefs = run(default, limit)
                usual[name] = f">{ms(limit)}" if coefs is None else f"{ms(seconds)} ({gap(X, y, coefs, lams, r):.0e})"
    return best, usual


def compare(options, tasks):
    """One row for each shape, correlation and task; the array order alternates."""
    X, y = problem(30, 60, "none", 0)
    for r in (1, 0.5):  # compile everything before any process is forked
        cr.elastic_net(X, y, r).path([9, 1])
        with warnings.catch_warnings(action="ignore"):
            for run, default, _ in python_peers(X, y, np.array([0.9, 0.5]), r).values():
                run(default)
    print(
        "Left out:",
        [n for n, on in (("glmnet", options.rscript), ("adelie", options.adelie_python)) if not on] or "nobody",
        "\n",
    )
    row(
        "problem",
        "ours, ms",
        "our gap",
        "memory / X",
        "best peer",
        "ms",
        "its gap",
        "ratio",
        "defaults: ms (gap)",
        header=True,
    )
    ratios = {task: [] for task in tasks}
    for k, ((n, p), correlation) in enumerate(
        product(OTHER_SHAPES if options.other_shapes else SHAPES, ("none", "AR", "equal"))
    ):
        for j, (task, (r, shares)) in enumerate(tasks.items()):
            order = "CF"[(k + j + options.seed) % 2]
            if options.only not in (label := f"{n} x {p}, {correlation}, {order}, {task}"):
                continue
            X, y = problem(n, p, correlation, options.seed, order)
            lams = cr.elastic_net(X, y, r).lambda_max * shares(n, p)

            def ours(X=X, y=y, r=r, lams=lams):
                model = cr.lasso(X, y) if r == 1 else cr.elastic_net(X, y, r)
                return model.path(lams).coefs if len(lams) > 1 else model.solve(lam=lams[0]).coef[None]

            seconds, coefs = timed(ours, 1)
            tracemalloc.start()
            ours()
            memory = (tracemalloc.get_traced_memory()[1] - coefs.nbytes) / X.nbytes
            tracemalloc.stop()
            limit = max(options.patience * seconds, 0.05)
            (theirs, name, reached), usual = race(X, y, lams, r, limit, options, correlation == "AR")
            ratios[task].append(theirs / seconds)
            more = ">" * math.isnan(reached)
            row(
                label,
                ms(seconds),
                f"{gap(X, y, coefs, lams, r):.0e}",
                f"{memory:.1f}",
                name,
                more + ms(theirs),
                "" if more else f"{reached:.0e}",
                f"{more}{theirs / seconds:.1f}",
                "; ".join(f"{k} {v}" for k, v in usual.items()),
            )
    for task, values in ratios.items():
        summarise(task, values)


def paths(options):
    def shares(n, p):
        return np.geomspace(1, 1e-3 if n > p else 1e-2, 100)

    compare(options, {"lasso": (1, shares), "elastic net": (0.5, shares)})


def singles(options):
    compare(options, {f"max / {k}": (1, lambda n, p, k=k: np.array([1 / k])) for k in (20, 100)})
