"""On random convex trees, the terms add up to cvxpy's value, and each term's planes lie under it."""

from functools import cache

import cvxpy as cp
import numpy as np
import pytest

from convexreg.cones import newton
from convexreg.cones.program import Program
from convexreg.terms.general import ConeDual, General
from convexreg.terms.recognise import recognise
from convexreg.terms.term import Composite, Point

SIZE = 6
each_seed = pytest.mark.parametrize("seed", range(8))


def argument(x, rng):
    """An affine vector with 4 or 6 entries. Whole numbers put kinks and ties at the whole points."""
    whole = rng.integers(-2, 3, size=(4, SIZE)).astype(float)
    choices = [
        lambda: x,
        lambda: x[1:5],
        lambda: x[rng.integers(SIZE, size=4)],
        lambda: cp.multiply(whole[0], x),
        lambda: whole[0] - x,
        lambda: cp.diff(x, 2),
        lambda: whole @ x / 2 + whole[:, 0],
        lambda: rng.normal(size=(4, SIZE)) @ x / 2,
        lambda: cp.hstack([x[:3], np.ones(1)]),
    ]
    return rng.choice(choices)()


def summand(x, rng):
    """A convex scalar."""
    a = argument(x, rng)
    weights = rng.choice([0, 0.5, 1, 3], size=a.size)
    matrix = cp.reshape(a, (2, a.size // 2), order=str(rng.choice(["C", "F"])))
    axis = int(rng.integers(2))
    lines = rng.choice([0, 1, 2.5], size=matrix.shape[1 - axis])  # a weight for each row or each column
    choices = [
        lambda: rng.normal(size=a.size) @ a,
        lambda: cp.norm1(a),
        lambda: weights @ cp.abs(a),
        lambda: lines @ cp.norm1(matrix, axis=axis),
        lambda: cp.norm1(cp.pos(a)),
        lambda: weights @ cp.neg(a),
        lambda: weights @ cp.maximum(a, rng.normal()),
        lambda: weights @ cp.maximum(a, rng.normal() * a),
        lambda: weights @ cp.maximum(a, a[::-1]),
        lambda: -weights @ cp.minimum(a, 1),
        lambda: -weights @ cp.minimum(a, rng.normal() * a),
        lambda: cp.sum_squares(a),
        lambda: weights @ cp.square(cp.abs(a)),
        lambda: cp.quad_over_lin(a, 3),
        lambda: cp.quad_form(a, np.diag(weights)),
        lambda: lines @ cp.norm(matrix, 2, axis=axis) ** 2,
        lambda: cp.norm2(a),
        lambda: cp.norm(matrix, "fro"),
        lambda: lines @ cp.norm(matrix, 2, axis=axis),
        lambda: cp.norm_inf(a),
        lambda: cp.max(cp.abs(matrix)),
        lambda: cp.sum_largest(cp.abs(a), rng.choice([2, 2.5, 4])),
        lambda: cp.dotsort(cp.abs(a), weights[: rng.integers(2, 5)]),
        lambda: weights @ cp.huber(a, rng.uniform(0.2, 2)),
        lambda: weights @ cp.logistic(a),
        lambda: weights @ cp.exp(a),
        # No rule knows the rest.
        lambda: cp.max(a),
        lambda: lines @ cp.max(cp.abs(matrix), axis=axis),
        lambda: cp.log_sum_exp(a),
        lambda: cp.pnorm(a, 3),
        lambda: weights @ cp.square(cp.pos(a)),
        lambda: cp.maximum(cp.norm2(a), 1),
        lambda: cp.normNuc(matrix),
    ]
    return rng.choice(choices)()


def random_tree(x, rng, depth=3):
    """Sums, multiples and shifts of summands."""
    if depth == 0:
        return summand(x, rng)
    inner = random_tree(x, rng, depth - 1)
    choices = [
        lambda: inner + random_tree(x, rng, depth - 1),
        lambda: rng.uniform(0.2, 3) * inner,
        lambda: inner / 3 + rng.normal(),
        lambda: 1 - (-2) * inner,
        lambda: np.array([2, 0.5]) @ cp.hstack([inner, summand(x, rng)]),
    ]
    return rng.choice(choices)()


@cache
def drawn(seed):
    """A variable, and some trees in it, each with its terms."""
    rng, x = np.random.default_rng(seed), cp.Variable(SIZE)
    trees = [random_tree(x, rng) for _ in range(15)]
    return x, [(tree, recognise(tree, x)) for tree in trees]


def terms_of(seed, kind):
    return [term for _, found in drawn(seed)[1] for term in found.terms if isinstance(term, kind)]


def points(rng):
    """The origin, a point on many kinks, and a point on none."""
    return [np.zeros(SIZE), rng.integers(-1, 2, size=SIZE).astype(float), rng.normal(size=SIZE)]


def measured(x):
    return Point(x, np.abs(x), np.maximum(np.abs(x), 1))


def assert_lies_under(plane, term, weight, x, others):
    """weight f(z) >= weight f(x) - excess + slope'(z - x), for each row z of `others`."""
    here, there = weight * term.value(x), weight * term.value(others)
    rise = (others - x) @ plane.slope
    rounding = 1e-10 * (1 + abs(here) + np.abs(there) + np.abs(rise))
    assert (there >= here - plane.excess + rise - rounding).all(), (term, x)


def around(x, rng, count):
    """Points near and far."""
    return x + rng.normal(size=(count, SIZE)) * np.geomspace(1e-3, 10, count)[:, None]


@each_seed
def test_value_and_expression_agree_with_cvxpy(seed):
    rng, (x, trees) = np.random.default_rng(seed), drawn(seed)
    fresh = cp.Variable(SIZE)
    for tree, found in trees:
        rebuilt = found.expression(fresh)
        assert tree.is_convex() and rebuilt.is_convex()
        sample, expected = np.array(points(rng)), []
        for point in sample:
            x.value = fresh.value = point
            expected.append(float(tree.value))
            assert found.value(point) == pytest.approx(expected[-1], rel=1e-12, abs=1e-12), str(tree)
            assert rebuilt.value == pytest.approx(expected[-1], rel=1e-12, abs=1e-12), str(tree)
        assert found.value(sample) == pytest.approx(expected, rel=1e-12, abs=1e-12), str(tree)


@each_seed
def test_planes_lie_under_known_terms_whatever_the_dual(seed):
    rng = np.random.default_rng(seed)
    for term in terms_of(seed, Composite):
        for x in points(rng):
            weight, others = rng.uniform(0.1, 5), around(x, rng, 40)
            wild = rng.normal(size=term.argument(x).shape)
            for dual in (None, 1e-3 * wild, wild, 1e3 * wild):
                tangent = term.subgradient(measured(x), weight, dual, 1e-15)
                assert tangent.excess == 0
                assert_lies_under(tangent, term, weight, x, others)
                assert_lies_under(term.minorant(measured(x), weight, dual), term, weight, x, others)
            assert_lies_under(term.subgradient(measured(x), weight, 1e17 * wild, 1e-15), term, weight, x, others)
            assert_lies_under(term.minorant(measured(x), weight, 1e17 * wild), term, weight, x, others)


def test_a_huge_dual_is_moved_into_the_sorted_norms_dual_set():
    b, x = cp.Variable(2), np.ones(2)
    (term,) = recognise(1.5 * cp.norm_inf(b), b).terms
    plane = term.minorant(measured(x), 1.0, np.array([1e16, 0.0]))
    assert_lies_under(plane, term, 1.0, x, np.array([[10.0, 1.0]]))


def optimal_dual(term, x, weight):
    form = term.form(True, x, np.ones(SIZE))
    program = Program.unforced(term.block(form) * weight, np.ones(SIZE))
    point = newton.solve(program.fixing(x))
    return ConeDual(form, point.x[SIZE:], point.z)


@each_seed
def test_planes_lie_under_general_terms_and_touch_them_at_the_optimal_dual(seed):
    rng = np.random.default_rng(seed)
    terms = terms_of(seed, General)[:4]
    assert terms
    for term in terms:
        x, weight = rng.normal(size=SIZE), rng.uniform(0.1, 5)
        others = around(x, rng, 20)
        assert_lies_under(term.minorant(measured(x), weight, None), term, weight, x, others)
        tangent = term.subgradient(measured(x), weight, optimal_dual(term, x, weight), 1e-15)
        assert tangent.excess <= 1e-8
        assert_lies_under(tangent, term, weight, x, others)


def test_a_wild_dual_gives_a_general_term_a_true_plane_or_a_plain_excess():
    rng = np.random.default_rng(0)
    for term in terms_of(0, General) + terms_of(1, General):
        x, weight = rng.normal(size=SIZE), rng.uniform(0.1, 5)
        others = around(x, rng, 20)
        form = term.form(True, x, np.ones(SIZE))
        block = term.block(form)
        for size in (1e-3, 1, 1e6):
            dual = ConeDual(form, size * rng.normal(size=len(block.c) - SIZE), size * rng.normal(size=len(block.b)))
            if (plane := term.minorant(measured(x), weight, dual)).excess < 1e-3:
                assert_lies_under(plane, term, weight, x, others)
            assert plane.excess >= 0


def test_a_general_plane_with_no_excess_is_a_subgradient():
    """Every subgradient of max(b) sums to 1."""
    b, x = cp.Variable(2), np.ones(2)
    term = General(cp.max(b), b)
    dual = ConeDual(term.form(True, x), auxiliary=np.array([-5.0]), z=np.array([3.0, 3.0]))
    plane = term.subgradient(measured(x), 1.0, dual, 1e-15)
    assert plane.excess > 1e-6 or plane.slope.sum() == pytest.approx(1)
