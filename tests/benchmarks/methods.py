"""Each method's objective in convexreg's convention, our call, and its specialists' calls.

A call takes (lams, tolerance) and returns one row of (intercept, coef) for each lam.
"""

from typing import NamedTuple

import celer
import glum
import numpy as np
import scipy.sparse as sp
import sortedl1
from scipy.special import logsumexp, ndtri, xlogy
from skglm import datafits, penalties, solvers
from skglm.experimental.sqrt_lasso import SqrtQuadratic
from sklearn import linear_model

import convexreg as cr

GROUP, BOUND, HUBER = 5, 0.5, 1.345


class Method(NamedTuple):
    model: object  # () -> Model, whose lambda_max sets the grid
    loss: object  # of eta
    penalty: object  # of (coef, lam)
    peers: dict  # name -> call
    outside: dict = {}  # noqa: RUF012  a peer in another process -> (its lam over ours, its options)
    ours: object = None  # where our call is not `solve` or `path`


def rows(coefs, intercepts):
    coefs = np.asarray(coefs)
    return np.concatenate([np.broadcast_to(intercepts, coefs[:, 0].shape)[:, None], coefs], axis=1)


def rss(y):
    return lambda eta: np.vdot(y - eta, y - eta)


def l1(coef, lam):
    return lam * np.abs(coef).sum()


def by_skglm(X, y, solver, datafit, penalty, intercept=True, **options):
    def call(lams, tol):
        w, found = np.zeros(X.shape[1] + intercept), []
        for lam in lams:
            eta = X @ w[: X.shape[1]] + (w[-1] if intercept else 0.0)
            run = solver(tol=tol, fit_intercept=intercept, max_iter=500, **options)
            w = run.solve(X, y, datafit, penalty(lam), w.copy(), eta)[0]
            found.append(np.roll(w, 1) if intercept else np.append(0, w))
        return np.array(found)

    return call


def by_glum(X, y, per_lam, **options):
    def call(lams, tol):
        alphas = list(lams * per_lam)
        fit = glum.GeneralizedLinearRegressor(alpha=alphas, alpha_search=True, gradient_tol=tol, **options).fit(X, y)
        return rows(fit.coef_path_, fit.intercept_path_)

    return call


def centred(X, y, call):
    """For a peer with no intercept. It is timed with its centring, and takes no sparse X."""

    def with_intercept(lams, tol):
        means = X.mean(axis=0)
        coefs = call(np.asfortranarray(X - means), y - y.mean(axis=0), lams, tol)
        return rows(coefs, y.mean(axis=0) - np.tensordot(coefs, means, (1, 0)))

    return None if sp.issparse(X) else with_intercept


def group(X, y, r=0.0):
    (n, p), weight = X.shape, (1 - r) * GROUP**0.5
    index, v = (np.arange(0, p + 1, GROUP, np.int32), np.arange(p, dtype=np.int32)), np.full(p // GROUP, weight)

    def penalty(coef, lam):
        return r * l1(coef, lam) + lam * weight * np.linalg.norm(coef.reshape(-1, GROUP), axis=1).sum()

    def sparse_by_skglm(Z, z, lams, tol):
        def at(lam):
            return penalties.WeightedL1GroupL2(lam / (2 * n), v, np.full(p, r), *index)

        call = by_skglm(Z, z, solvers.GroupBCD, datafits.QuadraticGroup(*index), at, False, ws_strategy="fixpoint")
        return call(lams, tol)[:, 1:]

    def by_celer(Z, z, lams, tol):
        alphas = lams * weight / (2 * n)
        return celer.celer_path(Z, z, "grouplasso", alphas=alphas, groups=GROUP, tol=tol, max_iter=100)[1].T

    if r:
        peers = {"skglm": centred(X, y, sparse_by_skglm)}
        return Method(lambda: cr.sparse_group_lasso(X, y, np.arange(p) // GROUP, r), rss(y), penalty, peers)
    outside = {"adelie": (1 / (2 * n), {"family": "gaussian", "group": GROUP})}
    peers = {"celer": centred(X, y, by_celer)}
    return Method(lambda: cr.group_lasso(X, y, np.arange(p) // GROUP), rss(y), penalty, peers, outside)


def logistic(X, y):
    n, stated = len(y), (1 / len(y), {"family": "binomial"})
    peer = by_skglm(X, 2 * y - 1, solvers.ProxNewton, datafits.Logistic(), lambda lam: penalties.L1(lam / n))
    return Method(
        lambda: cr.lasso(X, y, loss=cr.losses.logistic),
        lambda eta: np.logaddexp(0, eta).sum() - y @ eta,
        l1,
        {"skglm": peer},
        {"adelie": stated, "glmnet": stated},
    )


def poisson(X, y):
    n, stated = len(y), (1 / len(y), {"family": "poisson"})
    peer = by_skglm(X, y, solvers.ProxNewton, datafits.Poisson(), lambda lam: penalties.L1(lam / n))
    return Method(
        lambda: cr.lasso(X, y, loss=cr.losses.poisson),
        lambda eta: (np.exp(eta) - y * eta - y + xlogy(y, y)).sum(),  # half the deviance, which is positive
        l1,
        {"skglm": peer, "glum": by_glum(X, y, 1 / n, family="poisson", l1_ratio=1)},
        {"adelie": stated, "glmnet": stated},
    )


def huber(X, y):
    def loss(eta):
        inner = np.clip(y - eta, -HUBER, HUBER)
        return inner @ (2 * (y - eta) - inner)

    peer = by_skglm(X, y, solvers.AndersonCD, datafits.Huber(HUBER), lambda lam: penalties.L1(lam / (2 * len(y))))
    return Method(lambda: cr.lasso(X, y, loss=cr.losses.huber(HUBER)), loss, l1, {"skglm": peer})


def quantile(X, y):
    def by_highs(lams, _):
        fits = [linear_model.QuantileRegressor(alpha=lam / len(y), solver="highs").fit(X, y) for lam in lams]
        return rows([fit.coef_ for fit in fits], [fit.intercept_ for fit in fits])

    return Method(
        lambda: cr.lasso(X, y, loss=cr.losses.quantile(0.5)),
        lambda eta: np.abs(y - eta).sum() / 2,
        l1,
        {"scikit-learn": by_highs},
        {} if sp.issparse(X) else {"quantreg": (2, {"family": "quantile"})},
    )


def square_root(X, y):
    peer = by_skglm(X, y, solvers.ProxNewton, SqrtQuadratic(), penalties.L1)
    return Method(lambda: cr.sqrt_lasso(X, y), lambda eta: np.linalg.norm(y - eta), l1, {"skglm": peer})


def slope(X, y):
    n, p = X.shape
    v = -ndtri(0.05 * np.arange(1, p + 1) / p)

    def peer(lams, tol):
        model = sortedl1.Slope(lam=v, alpha=lams[0] / (2 * n), tol=tol)
        if len(lams) == 1:
            return rows([model.fit(X, y).coef_.ravel()], model.intercept_)
        path = model.path(X, y, alphas=lams / (2 * n), tol_dev_change=0, tol_dev_ratio=1, max_clusters=p + 1)
        return rows(np.asarray(path.coefs)[:, 0].T, np.ravel(path.intercepts))

    return Method(lambda: cr.slope(X, y), rss(y), lambda b, lam: lam * v[::-1] @ np.sort(np.abs(b)), {"sortedl1": peer})


def bounded(X, y):
    per_lam, limit = 1 / (2 * len(y)), np.full(X.shape[1], BOUND)
    return Method(
        lambda: cr.lasso(X, y, constraints=lambda b: [b >= -BOUND, b <= BOUND]),
        rss(y),
        lambda coef, lam: l1(coef, lam) if np.abs(coef).max() <= BOUND * (1 + 1e-9) else np.inf,
        {"glum": by_glum(X, y, per_lam, family="normal", l1_ratio=1, lower_bounds=-limit, upper_bounds=limit)},
        {"glmnet": (per_lam, {"family": "gaussian", "bound": BOUND})},
    )


def ridge(X, y):
    def by(solver):
        def call(lams, tol):
            fit = linear_model.Ridge(lams, solver=solver, tol=tol).fit(X, np.tile(y[:, None], len(lams)))
            return rows(np.atleast_2d(fit.coef_), fit.intercept_)

        return call

    peers = {f"scikit-learn {name}": by(name) for name in (["sparse_cg"] if sp.issparse(X) else ["cholesky", "svd"])}
    return Method(lambda: cr.ridge(X, y), rss(y), lambda coef, lam: lam * coef @ coef, peers)


def concave(X, y, method, penalty, gamma):
    def at(lam):
        return penalty(lam / (2 * len(y)), gamma)

    def ours(lams):
        fits = method(X, y, lams)
        return rows([fit.coef for fit in fits], [fit.intercept for fit in fits])

    peers = {"skglm": by_skglm(X, y, solvers.AndersonCD, datafits.Quadratic(), at)}
    return Method(lambda: cr.lasso(X, y), rss(y), lambda b, lam: 2 * len(y) * at(lam).value(b), peers, ours=ours)


def multitask(X, Y):
    n, q = Y.shape

    def by_scikit_learn(Z, z, lams, tol):
        return linear_model.lasso_path(Z, z, alphas=lams / (2 * n), tol=tol, max_iter=10**5)[1].T

    def by_celer(Z, z, lams, tol):
        return celer.homotopy.mtl_path(Z, z, alphas=lams / (2 * n), tol=tol, max_iter=100)[1].T

    return Method(
        lambda: cr.multitask_lasso(X, Y),
        rss(Y),
        lambda coef, lam: lam * np.linalg.norm(coef, axis=1).sum(),
        {"scikit-learn": centred(X, Y, by_scikit_learn), "celer": centred(X, Y, by_celer)},
        {
            "adelie": (1 / (2 * n * q**1.5), {"family": "multigaussian"}),
            "glmnet": (1 / (2 * n), {"family": "mgaussian"}),
        },
    )


def multinomial(X, Y):
    return Method(
        lambda: cr.lasso(X, Y.argmax(axis=1), loss=cr.losses.multinomial),
        lambda eta: logsumexp(eta, axis=1).sum() - np.vdot(Y, eta),
        l1,
        {},
        {"glmnet": (1 / len(Y), {"family": "multinomial"})},
    )


def cox(X, y):
    (time, status), stated = y.T, (1 / len(y), {"family": "cox"})
    order = np.argsort(-time)  # no times are tied

    def loss(eta):
        return status[order] @ (np.logaddexp.accumulate(eta[order]) - eta[order])

    return Method(lambda: cr.lasso(X, y, loss=cr.losses.cox), loss, l1, {}, {"adelie": stated, "glmnet": stated})


TASKS = {"multi-task": ("tasks", multitask), "multinomial": ("classes", multinomial), "Cox": ("times", cox)}
METHODS = {  # name -> (the kind of response, the method)
    "group": ("normal", group),
    "sparse-group": ("normal", lambda X, y: group(X, y, 0.5)),
    "logistic": ("binary", logistic),
    "Poisson": ("counts", poisson),
    "Huber": ("heavy", huber),
    "quantile": ("heavy", quantile),
    "square-root": ("normal", square_root),
    "SLOPE": ("normal", slope),
    "bounded": ("normal", bounded),
    "ridge": ("normal", ridge),
    "SCAD": ("normal", lambda X, y: concave(X, y, cr.scad, penalties.SCAD, 3.7)),
    "MCP": ("normal", lambda X, y: concave(X, y, cr.mcp, penalties.MCPenalty, 3.0)),
}
