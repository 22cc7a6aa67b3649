"""Each usual way to write a penalty or a loss is recognised as its family, with no general term left."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from convexreg import losses
from convexreg.terms.general import General
from convexreg.terms.groups import Groups
from convexreg.terms.kinked import Kinked
from convexreg.terms.recognise import recognise
from convexreg.terms.smooth import Exponential, Huber, Linear, Logistic, Square
from convexreg.terms.sorted_l1 import SortedL1

V = np.array([1.0, 2.0, 0.0, 0.5, 3.0, 1.5])
D = np.random.default_rng(0).normal(size=(4, 6))
GROUPS = [[0, 1], [2, 3, 4], [1, 5]]
LABELS = np.array([0.0, 1, 1, 0, 1, 0])

# A spelling, and the weights of |b_j| and of b_j^2 that it means.
SEPARABLE = {
    "norm1": (cp.norm1, 1, 0),
    "norm 1": (lambda b: cp.norm(b, 1), 1, 0),
    "pnorm 1": (lambda b: cp.pnorm(b, 1), 1, 0),
    "sum of abs": (lambda b: cp.sum(cp.abs(b)), 1, 0),
    "Python sum of abs": (lambda b: sum(cp.abs(b[j]) for j in range(6)), 1, 0),
    "weights @ abs": (lambda b: V @ cp.abs(b), V, 0),
    "weights inside": (lambda b: cp.norm1(cp.multiply(-V, b)), V, 0),
    "diagonal matrix inside": (lambda b: cp.norm1(np.diag(V) @ b), V, 0),
    "pos + neg": (lambda b: cp.sum(cp.pos(b) + cp.neg(b)), 1, 0),
    "maximum of both signs": (lambda b: cp.sum(cp.maximum(b, -b)), 1, 0),
    "a slice": (lambda b: cp.norm1(b[2:]), np.arange(6) >= 2, 0),
    "multiples": (lambda b: 3 * (cp.norm1(b) / 4), 0.75, 0),
    "dotsort with equal weights": (lambda b: cp.dotsort(cp.abs(b), np.full(6, 2.0)), 2, 0),
    "sum_squares": (cp.sum_squares, 0, 1),
    "norm squared": (lambda b: cp.norm(b) ** 2, 0, 1),
    "sum of powers": (lambda b: cp.sum(b**2), 0, 1),
    "weights @ square": (lambda b: V @ cp.square(b), 0, V),
    "diagonal quad_form": (lambda b: cp.quad_form(b, np.diag(V)), 0, V),
    "quad_over_lin": (lambda b: cp.quad_over_lin(b, 4), 0, 0.25),
    "elastic net": (lambda b: 0.25 * cp.norm1(b) + 0.75 * cp.sum_squares(b), 0.25, 0.75),
    "a multiple of a sum": (lambda b: 2 * (cp.norm1(b) + V @ cp.abs(b) + cp.norm2(b) ** 2), 2 + 2 * V, 2),
}

OTHERS = {
    "norm2": (cp.norm2, [Groups]),
    "Python sum over groups": (lambda b: sum(len(g) ** 0.5 * cp.norm2(b[g]) for g in GROUPS), [Groups]),
    "norms of rows": (lambda b: cp.sum(cp.norm(cp.reshape(b, (3, 2), order="C"), 2, axis=1)), [Groups]),
    "mixed_norm": (lambda b: cp.mixed_norm(cp.reshape(b, (2, 3), order="F"), 2, 1), [Groups]),
    "sparse groups": (lambda b: cp.norm1(b) + cp.norm2(b[:3]) + cp.norm2(b[3:]), [Kinked, Groups]),
    "dotsort": (lambda b: cp.dotsort(cp.abs(b), V), [SortedL1]),
    "short dotsort": (lambda b: 2 * cp.dotsort(cp.abs(b), V[:2]), [SortedL1]),
    "norm_inf": (cp.norm_inf, [SortedL1]),
    "max of abs": (lambda b: cp.max(cp.abs(b)), [SortedL1]),
    "sum_largest": (lambda b: cp.sum_largest(cp.abs(b), 3), [SortedL1]),
    "norm1 of a linear map": (lambda b: cp.norm1(D @ b), [Kinked]),
    "second differences": (lambda b: cp.norm1(cp.diff(b, 2)), [Kinked]),
    "tv": (cp.tv, [Kinked]),
    "fused lasso": (lambda b: cp.norm1(b) + 2 * cp.norm1(cp.diff(b)), [Kinked, Kinked]),
    "squares of a linear map": (lambda b: cp.sum_squares(D @ b - 1), [Square]),
}

LOSSES = {
    "squared": (losses.squared, V + 1, [Square]),
    "square_root": (losses.square_root, V + 1, [Groups]),
    "huber": (losses.huber(0.7), V + 1, [Huber]),
    "quantile": (losses.quantile(0.3), V + 1, [Kinked]),
    "hinge": (losses.hinge, LABELS, [Kinked]),
    "logistic": (losses.logistic, LABELS, [Logistic]),
    "poisson": (losses.poisson, V + 1, [Linear, Exponential]),
}


def assert_recognised(spelling, families):
    b = cp.Variable(6)
    tree = spelling(b)
    found = recognise(tree, b)
    assert not any(isinstance(term, General) for term in found.terms)
    assert [type(term.function) for term in found.terms] == families
    for b.value in np.random.default_rng(1).normal(size=(3, 6)):
        assert found.value(b.value) == pytest.approx(tree.value, rel=1e-13)


@pytest.mark.parametrize("name", SEPARABLE)
def test_separable_penalties_give_their_weights(name):
    spelling, l1, l2 = SEPARABLE[name]
    b = cp.Variable(6)
    found = recognise(spelling(b), b)
    assert found.others == ()
    assert found.constant == 0
    l1, l2 = l1 * np.ones(6), l2 * np.ones(6)
    assert_allclose(found.separable, [-l1, l1, l2], rtol=1e-15)


@pytest.mark.parametrize("name", OTHERS)
def test_other_penalties_give_their_family(name):
    assert_recognised(*OTHERS[name])


@pytest.mark.parametrize("name", LOSSES)
def test_losses_give_their_family(name):
    loss, y, families = LOSSES[name]
    assert_recognised(lambda eta: cp.sum(loss(eta, y)), families)


@pytest.mark.parametrize(
    "spelling",
    [
        cp.max,
        lambda b: cp.sum_largest(b, 2),
        lambda b: cp.dotsort(b, V),
        lambda b: cp.pnorm(b, 3),
        lambda b: cp.norm1(b) ** 2,
        lambda b: cp.norm2(cp.pos(b)),
    ],
)
def test_a_lookalike_stays_general(spelling):
    b = cp.Variable(6)
    (term,) = recognise(spelling(b), b).terms
    assert isinstance(term, General)
