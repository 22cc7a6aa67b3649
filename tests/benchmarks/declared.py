"""A user's penalty, against the same problem written by hand in cvxpy."""

import multiprocessing
from functools import partial

import cvxpy as cp
import numpy as np
from timing import ms, patiently, problem, row, summarise, timed

import convexreg as cr

PENALTIES = {
    "sparse-group": lambda b: cp.norm1(b) + cp.sum(cp.norm(cp.reshape(b, (5, -1), order="F"), 2, axis=0)),
    "fused": lambda b: cp.norm1(b) + cp.norm1(cp.diff(b)),
    "top-k": lambda b: cp.norm1(b) + cp.sum_largest(cp.abs(b), 5),
}
LOSSES = {"squared": cr.losses.squared, "logistic": cr.losses.logistic, "quantile": cr.losses.quantile(0.5)}


def by_hand(X, y, penalty, loss, lams, solver, done):
    beta, intercept = cp.Variable(X.shape[1]), cp.Variable()
    lam = cp.Parameter(nonneg=True) if len(lams) > 1 else lams[0]
    eta = X @ beta + intercept
    fit = cp.sum_squares(y - eta) if loss == "squared" else cp.sum(LOSSES[loss](eta, y))
    stated, values = cp.Problem(cp.Minimize(fit + lam * penalty(beta))), []
    for value in lams:
        if len(lams) > 1:
            lam.value = value
        stated.solve(solver=solver, warm_start=True)
        values.append(stated.objective.value)
        done.value = len(values)
    return np.array(values)


def compare(options, n, p, name, loss, points):
    if options.only not in (label := f"{n} x {p}, {name}, {loss}, {points} lam"):
        return []
    X, y = problem(n, p, "AR", options.seed)
    y, penalty = (1.0 * (y > 0) if loss == "logistic" else y), PENALTIES.get(name, cp.norm1)
    top = cr.lasso(X, y, loss=LOSSES[loss]).lambda_max / 2
    lams = top * (np.geomspace(1, 0.02, points) if points > 1 else np.array([0.1]))

    def ours():
        model = cr.Model(X, y, penalty, loss=LOSSES[loss])
        return model.path(lams) if points > 1 else model.solve(lam=lams[0])

    seconds, found = timed(ours, 1)
    if points > 1:
        at = zip(found.coefs, found.levels, strict=True)
        objective = np.array([found.model.problem.loss_at(*point) for point in at]) + lams * found.ts
    else:
        objective = found.objective
    runs = []
    for solver in ("CLARABEL", None):
        done, limit = multiprocessing.RawValue("i"), min([options.limit, *(run[0] for run in runs)])
        took, values = patiently(lambda s=solver, done=done: by_hand(X, y, penalty, loss, lams, s, done), limit)
        # A path that was stopped is scaled up, with the point in hand counted as finished.
        runs.append((took * (points / (done.value + 1) if values is None else 1), values is None, solver, values))
    theirs, stopped, winner, values = min(runs, key=lambda run: run[:2])
    excess = "" if stopped else f"{((objective - values) / values).max():.0e}"
    mark = (">" if points == 1 else "~") * stopped
    row(label, ms(seconds), winner or "default", mark + ms(theirs), f"{mark}{theirs / seconds:.2f}", excess)
    return [theirs / seconds]


HEADER = ("problem", "ours, ms", "cvxpy's faster solver", "ms", "ratio", "our objective less theirs, relative")


def large(options):
    shapes = [(3000, 300), (150, 2000)] if options.other_shapes else [(5000, 200), (300, 3000)]
    for points in (1, 30):
        row(*HEADER, header=True)
        ratios = [r for n, p in shapes for name in PENALTIES for r in compare(options, n, p, name, "squared", points)]
        summarise(f"{points} lam", ratios)


def small(options):
    row(*HEADER, header=True)
    few, many = ((80, 15), (1000, 30)) if options.other_shapes else ((50, 10), (2000, 50))
    ratios = [r for name in PENALTIES for r in compare(options, *few, name, "squared", 1)]
    summarise(
        "small", ratios + [r for loss in ("logistic", "quantile") for r in compare(options, *many, "l1", loss, 1)]
    )


SPELLINGS = {  # name -> (the built-in, the same penalty typed)
    "lasso": (cr.lasso, lambda b: cp.sum(cp.abs(b))),
    "ridge": (cr.ridge, lambda b: cp.norm(b) ** 2),
    "elastic net": (cr.elastic_net, lambda b: (cp.norm(b, 1) + cp.sum(b**2)) / 2),
    "fused": (cr.fused_lasso, lambda b: (cp.norm1(b) + cp.sum(cp.abs(b[1:] - b[:-1]))) / 2),
    "groups, by reshape": (
        lambda X, y: cr.group_lasso(X, y, np.arange(X.shape[1]) // 4),
        lambda b: 2 * cp.sum(cp.norm(cp.reshape(b, (-1, 4), order="C"), 2, axis=1)),
    ),
    "groups, by a Python sum": (
        lambda X, y: cr.group_lasso(X, y, np.arange(X.shape[1]) // 4),
        lambda b: sum(2 * cp.norm2(b[j : j + 4]) for j in range(0, b.size, 4)),
    ),
}


def typed(options):
    row("problem", "built in, ms", "typed, ms", header=True)
    for n, p in [(3000, 200), (200, 3000)]:
        X, y = problem(n, p, "AR", options.seed)
        lam = cr.lasso(X, y).lambda_max / 20
        for name, (method, penalty) in SPELLINGS.items():
            makers = partial(method, X, y), partial(cr.Model, X, y, penalty)
            times = [timed(lambda make=make, lam=lam: make().solve(lam=lam))[0] for make in makers]
            row(f"{n} x {p}, {name}", *map(ms, times))
