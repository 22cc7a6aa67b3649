"""One model for each way of going beyond a vector of coefficients, a plain loss and one strength."""

import cvxpy as cp
import numpy as np

import convexreg as cr
from convexreg import losses


def latent(beta):
    """The infimal convolution of two norms."""
    u, v = cp.Variable(beta.shape, name="u"), cp.Variable(beta.shape, name="v")
    return cp.norm1(u) + 1.5 * cp.norm2(v), [u + v == beta]


def k_support(beta, k=2):
    """The square of the k-support norm (Argyriou, Foygel and Srebro, 2012)."""
    theta = cp.Variable(beta.size, name="theta")
    return sum(cp.quad_over_lin(beta[j], theta[j]) for j in range(beta.size)), [theta <= 1, cp.sum(theta) <= k]


def by_perspective(beta):
    """2 |beta|_2, as the least of |beta|^2 / s + s."""
    s = cp.Variable(name="s", nonneg=True)
    return cp.perspective(cp.sum_squares(beta), s) + s


def concomitant(eta, y):
    """sqrt(n RSS), as the least of RSS / 2 sigma + n sigma / 2 (Owen, 2007)."""
    sigma = cp.Variable(name="sigma", nonneg=True)
    return cp.quad_over_lin(y - eta, sigma) / 2 + len(y) * sigma / 2


def mean_shift(M):
    """Huber's loss, with an outlier's shift for each row (She and Owen, 2011)."""

    def loss(eta, y):
        shift = cp.Variable(len(y), name="shift")
        return cp.square(y - eta - shift) + 2 * M * cp.abs(shift)

    return loss


def split_quantile(eta, y):
    """The check function at 0.3, as a linear program states it."""
    over, under = cp.Variable(len(y), nonneg=True), cp.Variable(len(y), nonneg=True)
    return 0.3 * over + 0.7 * under, [y - eta == over - under]


def columns(X, y):
    return np.column_stack([y, y + y.std() * np.sin(np.arange(len(y))), y.std() * X[:, 1] / X[:, 1].std()])


def classes(y):
    ranks = np.argsort(np.argsort(y + y.std() * np.sin(np.arange(len(y)))))
    return np.array(["low", "mid", "high"])[3 * ranks // len(y)]


def survival(y):
    return np.column_stack([np.round(8 * (y - y.min()) / y.std()) + 1, np.arange(len(y)) % 4 > 0])


def waves(y):
    return np.cos(np.arange(len(y)))


FEATURES = {
    "latent": lambda X, y, **o: cr.Model(X, y, latent, **o),
    "k-support": lambda X, y, **o: cr.Model(X, y, k_support, **o),
    "perspective": lambda X, y, **o: cr.Model(X, y, by_perspective, **o),
    "concomitant": lambda X, y, **o: cr.lasso(X, y, loss=concomitant, **o),
    "mean shift": lambda X, y, **o: cr.lasso(X, y, loss=mean_shift(y.std() / 2), **o),
    "split quantile": lambda X, y, **o: cr.lasso(X, y, loss=split_quantile, **o),
    "offset": lambda X, y, **o: cr.lasso(X, y, offset=y.std() * waves(y), **o),
    "Poisson offset": lambda X, y, **o: cr.lasso(X, np.abs(y).round(), loss=losses.poisson, offset=waves(y), **o),
    "multi-task": lambda X, y, **o: cr.multitask_lasso(X, columns(X, y), **o),
    "multi-task Huber": lambda X, y, **o: cr.multitask_lasso(X, columns(X, y), loss=losses.huber(y.std()), **o),
    "nuclear": lambda X, y, **o: cr.Model(X, columns(X, y), cp.normNuc, **o),
    "row maxima": lambda X, y, **o: cr.Model(X, columns(X, y), lambda B: cp.sum(cp.max(cp.abs(B), axis=1)), **o),
    "multinomial": lambda X, y, **o: cr.lasso(X, classes(y), loss=losses.multinomial, **o),
    "grouped multinomial": lambda X, y, **o: cr.multitask_lasso(X, classes(y), loss=losses.multinomial, **o),
    "Cox": lambda X, y, **o: cr.lasso(X, survival(y), loss=losses.cox, **o),
    "latent Cox": lambda X, y, **o: cr.Model(X, survival(y), latent, loss=losses.cox, **o),
}
