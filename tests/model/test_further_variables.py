"""Penalties and losses with variables of their own, held to the methods that they are known to equal."""

import cvxpy as cp
import numpy as np
import pytest
import real
from features import by_perspective, concomitant, k_support, latent, mean_shift, split_quantile
from helpers import close, simulated

import convexreg as cr
from convexreg import losses

DATA = {"simulated": lambda: simulated(0), "wide": lambda: simulated(0, 12, 20), "Seatbelts": real.seatbelts}
DATA["diabetes"] = lambda: tuple(map(np.asarray, cr.datasets.diabetes()))
each_data = pytest.mark.parametrize("data", DATA)
each_scaling = pytest.mark.parametrize("standardize", [False, True])


@each_data
@each_scaling
def test_the_latent_group_lasso_is_the_group_lasso_on_duplicated_columns(data, standardize):
    X, y = DATA[data]()
    groups = [np.arange(j, min(j + 3, X.shape[1])) for j in range(0, X.shape[1] - 1, 2)] + [np.array([0, 2])]

    def latent_groups(beta):
        parts = [cp.Variable(len(group)) for group in groups]
        total = sum(np.eye(beta.size)[:, group] @ part for group, part in zip(groups, parts, strict=True))
        return sum(part.size**0.5 * cp.norm2(part) for part in parts), [beta == total]

    columns, labels = np.concatenate(groups), np.repeat(np.arange(len(groups)), list(map(len, groups)))
    ours = cr.Model(X, y, latent_groups, standardize=standardize)
    theirs = cr.group_lasso(X[:, columns], y, labels, standardize=standardize)
    assert ours.lambda_max == pytest.approx(theirs.lambda_max, rel=1e-9)
    for share in (0.5, 0.02):
        fit, expected = (model.solve(lam=share * theirs.lambda_max) for model in (ours, theirs))
        close(fit.coef, np.bincount(columns, expected.coef), 1e-9)
        assert fit.t == pytest.approx(expected.t, rel=1e-9)
        assert fit.active.tolist() == np.unique(columns[expected.active]).tolist()


@each_data
@each_scaling
@pytest.mark.parametrize("share", [0.6, 0.01])
def test_the_concomitant_lasso_is_the_square_root_lasso(data, standardize, share):
    """On the wide data the weaker one interpolates, and sigma is 0."""
    X, y = DATA[data]()
    root = cr.sqrt_lasso(X, y, standardize=standardize)
    expected = root.solve(lam=share * root.lambda_max)
    fit = cr.lasso(X, y, loss=concomitant, standardize=standardize).solve(lam=len(y) ** 0.5 * expected.lam)
    close(fit.coef, expected.coef, 1e-9)
    assert fit.auxiliary["sigma"] == pytest.approx(expected.loss / len(y) ** 0.5, rel=1e-9, abs=1e-12)


@each_data
@pytest.mark.parametrize("lam", [10, 100, 1000, 1e6])
def test_the_k_support_norm_runs_from_l1_to_l2(data, lam):
    X, y = DATA[data]()
    p, options = X.shape[1], {"standardize": True}
    at_one, at_three, at_all = (
        cr.Model(X, y, lambda b, k=k: k_support(b, k), **options).solve(lam=lam) for k in (1, 3, p)
    )
    close(at_one.coef, cr.lasso(X, y, **options).solve(t=at_one.t**0.5).coef, 1e-9)
    close(at_all.coef, cr.ridge(X, y, **options).solve(lam=lam).coef, 1e-9)
    assert at_three.t == pytest.approx(squared_k_support(at_three.coef * X.std(axis=0), 3), rel=1e-9)


def squared_k_support(b, k):
    """Proposition 2.1 of Argyriou, Foygel and Srebro (2012)."""
    sizes = np.append(np.inf, np.sort(np.abs(b))[::-1])
    r = next(r for r in range(k) if sizes[k - r - 1] > sizes[k - r :].sum() / (r + 1))
    return (sizes[1 : k - r] ** 2).sum() + sizes[k - r :].sum() ** 2 / (r + 1)


@each_data
def test_a_perspective_takes_its_limit_at_zero(data):
    X, y = DATA[data]()
    ours, theirs = cr.Model(X, y, by_perspective), cr.Model(X, y, lambda b: 2 * cp.norm2(b))
    for share in (0.3, 2):
        fit, expected = (model.solve(lam=share * theirs.lambda_max) for model in (ours, theirs))
        close(fit.coef, expected.coef, 1e-9)
        assert fit.auxiliary["s"] == pytest.approx(np.linalg.norm(expected.coef), rel=1e-9, abs=0)


@each_data
def test_losses_with_a_variable_for_each_row(data):
    X, y = DATA[data]()
    for ours, theirs in ((mean_shift(y.std() / 3), losses.huber(y.std() / 3)), (split_quantile, losses.quantile(0.3))):
        expected = (model := cr.lasso(X, y, loss=theirs)).solve(lam=model.lambda_max / 20)
        assert cr.lasso(X, y, loss=ours).solve(lam=expected.lam).objective == pytest.approx(
            expected.objective, rel=1e-11
        )


def test_strong_hierarchy_keeps_an_interaction_only_with_its_main_effects():
    """Bien, Taylor and Tibshirani (2013)."""
    X, _ = simulated(0, 60, 4)
    i, j = np.triu_indices(4, 1)
    touches = (np.arange(4)[:, None] == i) | (np.arange(4)[:, None] == j)
    y = 3 * X[:, 0] * X[:, 1] + X[:, 2] + np.sin(np.arange(60))

    def hierarchical(beta):
        size = cp.Variable(4, name="size")
        return cp.sum(size) + cp.norm1(beta[4:]), [cp.abs(beta[:4]) <= size, touches @ cp.abs(beta[4:]) <= size]

    X = np.column_stack([X, X[:, i] * X[:, j]])
    assert cr.lasso(X, y).solve(lam=40).active.tolist() == [2, 4]
    assert {0, 1, 4} <= set(cr.Model(X, y, hierarchical).solve(lam=40).active)


def test_a_variable_may_be_shared_by_the_loss_and_the_penalty():
    X, y = simulated(0)
    s = cp.Variable(name="s", nonneg=True)
    model = cr.Model(X, y, lambda b: cp.quad_over_lin(b, s) + s, loss=lambda eta, y: cp.quad_over_lin(y - eta, s))
    fit, scale = model.solve(lam=2), X.std(axis=0)
    close(fit.coef, cr.ridge(X, y).solve(lam=2).coef)  # s divides both alike
    assert cr.duals.kkt(model, fit.coef, lam=2).ok and not cr.duals.kkt(model, fit.coef * scale, lam=2).ok


def test_the_users_variables_are_left_alone_and_named_apart():
    made = []

    def twice(beta):
        made.extend(cp.Variable(beta.shape, name="u") for _ in range(2))
        return cp.norm1(made[0]) + cp.sum_squares(made[1]), [sum(made) == beta]

    fit = cr.Model(*simulated(0), twice).solve(t=2)
    close(fit.auxiliary["u"] + fit.auxiliary["u'"], fit.coef)
    assert all(variable.value is None for variable in made) and cr.lasso(*simulated(0)).solve(t=2).auxiliary == {}


@pytest.mark.parametrize(
    ("penalty", "cause"),
    [
        (lambda b: cp.norm1(b - cp.Variable(integer=True)), "whole numbers"),
        (lambda b: (cp.norm1(b), [cp.norm2(b) >= 1]), "not convex"),
        (lambda b: (cp.norm1(b), [True]), "must compare"),
        (lambda b: cp.norm1(b) + cp.trace(cp.Variable((2, 2), PSD=True)), "semidefinite"),
        (lambda b: (cp.norm1(b - (u := cp.Variable())), [u >= 1, u <= 0]), "cannot all be met"),
        (lambda b: cp.norm1(b) + cp.Variable(), "unbounded"),
    ],
)
def test_a_bad_declaration_is_named(penalty, cause):
    with pytest.raises(cr.InputError, match=cause):
        cr.Model(*simulated(0), penalty).solve(lam=1)


def test_a_poor_choice_of_further_variables_is_not_held_against_the_coefficients():
    model = cr.Model(*simulated(0), latent)
    fit = model.solve(lam=5)
    moved = fit.point + np.repeat([0, 1e-3, -1e-3], 8)
    assert not cr.routes.given.judged(model.problem, fit.strength, cr.problem.solution.Solution(moved)).ok
    assert cr.duals.kkt(model, moved[:8], lam=5).ok
