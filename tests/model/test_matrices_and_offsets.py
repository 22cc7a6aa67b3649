"""Matrix coefficients, offsets, the multinomial and Cox losses, and the classifier."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import published
import pytest
import scipy.sparse as sp
from features import classes, columns, survival
from helpers import close, simulated
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import convexreg as cr
from convexreg import losses
from convexreg.sklearn import ConvexClassifier

X, y = simulated(0)
Y = columns(X, y)


def test_a_separable_penalty_on_a_matrix_is_one_fit_for_each_column():
    fit = cr.elastic_net(X, Y, standardize=True, penalty_weights=np.arange(8)).solve(lam=9)
    each = [cr.elastic_net(X, column, standardize=True, penalty_weights=np.arange(8)).solve(lam=9) for column in Y.T]
    close(fit.coef, np.transpose([one.coef for one in each]))
    close(fit.predict(X[:3]), np.transpose([one.predict(X[:3]) for one in each]))
    close(cr.ols(X, Y).solve().coef, np.linalg.lstsq(np.c_[X, np.ones(40)], Y)[0][:-1])


@pytest.mark.parametrize("shape", [(6, 4), (30, 45)])
def test_the_nuclear_norm_thresholds_singular_values(shape):
    B = np.random.default_rng(0).normal(size=shape)
    U, d, Vt = np.linalg.svd(B, full_matrices=False)
    model = cr.Model(np.eye(len(B)), B, cp.normNuc, intercept=False)
    assert model.lambda_max == pytest.approx(2 * d[0])
    fit = model.solve(lam=d[1] + d[2])
    close(fit.coef, U * np.maximum(d - fit.lam / 2, 0) @ Vt)
    assert np.linalg.matrix_rank(fit.coef) == 2 and model.solve(t=fit.t).lam == pytest.approx(fit.lam)
    assert not cr.duals.kkt(model, fit.coef + 1e-7 * np.outer(U[:, 2], Vt[2]), lam=fit.lam).ok


@pytest.mark.parametrize("loss", [losses.squared, losses.multinomial])
def test_no_kronecker_product_is_formed(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 500))
    Y = X[:, :5] @ rng.normal(size=(5, 20)) + rng.normal(size=(600, 20))
    model = cr.multitask_lasso(X, Y if loss is losses.squared else Y.argmax(axis=1), loss=loss)
    model.solve(lam=0.9 * model.lambda_max)  # compiles
    tracemalloc.start()
    model.solve(lam=model.lambda_max / 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * X.nbytes  # even a sparse product would take 30 times X


def test_labelled_coefficients_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = cr.multitask_lasso(frame, pd.DataFrame(Y, columns=["u", "v", "w"]))
    fit = model.solve(lam=9)
    table = pd.DataFrame(fit.coef, frame.columns, ["u", "v", "w"])
    assert cr.duals.kkt(model, table.iloc[::-1, ::-1], lam=9).ok and "w" in str(fit)
    with pytest.raises(cr.InputError, match="Transpose"):
        cr.duals.kkt(model, fit.coef.T, lam=9)


def test_an_offset_is_taken_from_a_squared_loss_s_response():
    offset = np.sin(np.arange(40))
    ours, theirs = cr.lasso(X, y, offset=offset), cr.lasso(X, y - offset)
    close(ours.path().knots, theirs.path().knots)
    fit, expected = ours.solve(lam=9), theirs.solve(lam=9)
    close(fit.fitted, expected.fitted + offset)
    close(fit.predict(X[:2], offset=[1, 2]), expected.predict(X[:2]) + [1, 2])
    close(cr.select.gcv(ours).score, cr.select.gcv(theirs).score)
    close(cr.select.best_subset(ours).fit.coef, cr.select.best_subset(theirs).fit.coef)
    close(cr.inference.standard_errors(fit)[fit.active], cr.inference.standard_errors(expected)[fit.active])
    close(cr.exact.solve(ours, lam=9).fitted.astype(float), fit.fitted)
    close(cr.ols(X, Y, offset=Y[::-1]).solve().coef, cr.ols(X, Y - Y[::-1]).solve().coef)


def test_the_poisson_mean_holds_the_exposure():
    X, y = published.claims()
    fit = cr.ridge(X, y, loss=losses.poisson, offset=published.exposure()).solve(lam=3)
    assert fit.predict(response=True).sum() == pytest.approx(y.sum())  # the intercept's own equation
    close(fit.predict(X, offset=0, response=True) * np.exp(published.exposure()), fit.predict(response=True))


def test_two_classes_are_the_logistic_loss_at_half_the_coefficients():
    labels = np.where(y > 3, 1, -1)
    two, one = cr.ridge(X, labels, loss=losses.multinomial).solve(lam=2), cr.ridge(X, labels, loss=losses.logistic)
    close(two.coef @ [-1, 1], one.solve(lam=1).coef)
    close(two.predict(response=True)[:, 1], one.solve(lam=1).predict(response=True))
    close(one.solve(lam=1).coef, cr.ridge(X, y > 3, loss=losses.logistic).solve(lam=1).coef)
    assert two.model.classes.tolist() == [-1, 1]


def test_typed_likelihoods_are_recognised_like_the_built_in_ones():
    time, status = survival(y).T

    def breslow(eta, y):
        return sum(cp.log_sum_exp(eta[y >= y[i]]) - eta[i] for i in np.flatnonzero(status))

    def softmax(eta, Y):
        return cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(Y, eta), axis=1)

    indicators = classes(y)[:, None] == np.unique(classes(y))
    for typed, built_in in (
        ((time, breslow), (survival(y), losses.cox)),
        ((indicators, softmax), (classes(y), losses.multinomial)),
    ):
        ours, theirs = (cr.lasso(X, response, loss=loss).solve(lam=2) for response, loss in (typed, built_in))
        assert ours.solver == theirs.solver == "proximal" and ours.loss == pytest.approx(theirs.loss)
        close(ours.fitted, theirs.fitted)


def test_cox_has_no_intercept_and_ignores_the_columns_means():
    fit, moved = (cr.lasso(X + shift, survival(y), loss=losses.cox).solve(lam=2) for shift in (0, 2000))
    close(moved.coef, fit.coef)
    close(fit.fitted, X @ fit.coef)
    assert fit.intercept == 0 and not fit.model.intercept


@pytest.mark.parametrize(
    ("response", "loss"),
    [(np.digitize(X[:, 0], [-0.4, 0.4]), losses.multinomial), (np.c_[X[:, 0], np.ones(40)], losses.cox)],
)
def test_a_likelihood_with_no_maximum_is_refused(response, loss):
    model = cr.lasso(X, response, loss=loss)
    with pytest.raises(cr.UnboundedError):
        model.solve(lam=0)
    with pytest.raises(cr.UnboundedError):
        cr.lasso(X, response, loss=loss, penalty_weights=np.arange(8)).solve(lam=1)
    assert model.solve(lam=0.1).objective == pytest.approx(model.declare(lam=0.1).solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: cr.lasso(X, Y[1:]), "39 rows"),
        (lambda: cr.lasso(X, y, offset=y[1:]), "offset has 39"),
        (lambda: cr.lasso(X, Y, offset=y), "shape"),
        (lambda: cr.lasso(X, classes(y), loss=losses.multinomial, offset=y), "shape"),
        (lambda: cr.lasso(X, y, offset=np.where(y > 3, np.nan, 0)), "offset has NaN"),
        (lambda: cr.lasso(X, y, offset=y).solve(lam=1).predict(X), "Pass offset="),
        (lambda: cr.lasso(X, y).solve(lam=1).predict(X, offset=y), "no offset"),
        (lambda: cr.lasso(X, ["a"] * 40, loss=losses.multinomial), "two or more classes"),
        (lambda: cr.lasso(X, ["a", None] * 20, loss=losses.multinomial), "no label for row 1"),
        (lambda: cr.lasso(X, y, loss=losses.cox), "two columns"),
        (lambda: cr.lasso(X, survival(y) + 1, loss=losses.cox), "status in"),
        (lambda: cr.lasso(X, y > 3).replace(loss=losses.multinomial), "new Model"),
        (lambda: cr.exact.solve(cr.lasso(X, Y), lam=1), "Exact arithmetic takes"),
        (lambda: cr.conventions.from_model("glmnet", cr.lasso(X, y, offset=y), 1), "cannot state"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(cr.InputError, match=cause):
        call()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", [ConvexClassifier(), ConvexClassifier("l2_squared", loss=losses.hinge)], ids=["l1", "SVM"]
)
def test_the_classifier_passes_scikit_learns_checks(estimator):
    assert [r["check_name"] for r in check_estimator(estimator, on_fail=None) if r["status"] == "failed"] == []


@pytest.mark.parametrize("count", [2, 3])
def test_the_classifier_is_scikit_learns_logistic_regression(count):
    X, y = (part[-50 * count :] for part in published.flowers())
    ours = ConvexClassifier("l2_squared", lam=1 / 6).fit(X, y)
    theirs = LogisticRegression(C=3.0, solver="newton-cholesky", tol=1e-14).fit(X, y)
    close(ours.coef_, theirs.coef_, 1e-8)
    close(ours.predict_proba(X), theirs.predict_proba(X), 1e-8)
    assert (ours.predict(X) == theirs.predict(X)).all()


@pytest.mark.parametrize("loss", ["squared", "huber", "multinomial", "cox"])
def test_a_thin_sparse_design_gives_the_dense_fit(loss):
    rng = np.random.default_rng(3)
    X = sp.random_array((120, 200), density=0.05, rng=rng, format="csc")
    Y = X[:, :9] @ rng.normal(size=(9, 3)) + 0.3 * rng.normal(size=(120, 3))
    y = {"multinomial": Y.argmax(axis=1), "cox": np.column_stack([Y[:, 0], rng.random(120) < 0.7])}.get(loss, Y)
    method = cr.lasso if loss == "cox" else cr.multitask_lasso
    declared = cr.losses.huber(0.3) if loss == "huber" else getattr(cr.losses, loss)
    sparse, dense = (method(design, y, loss=declared) for design in (X, X.toarray()))
    fit = sparse.solve(lam=dense.lambda_max / 8)
    assert fit.solver == "proximal" and cr.duals.kkt(dense, fit.coef, intercept=fit.intercept, lam=fit.lam).ok
    assert fit.objective == pytest.approx(dense.declare(lam=fit.lam).solve("CLARABEL"), rel=1e-6)


def test_tools_for_one_response_refuse_a_matrix_by_name():
    X = np.asarray(cr.datasets.diabetes()[0])
    tasks = cr.multitask_lasso(X[:, :4], X[:, 4:7])
    for tool in (cr.select.stepwise, cr.select.best_subset, cr.plot.projection, lambda _: cr.scad(X, X[:, :2], 1.0)):
        with pytest.raises(cr.InputError, match="one response"):
            tool(tasks)
