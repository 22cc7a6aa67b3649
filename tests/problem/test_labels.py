"""Rows and columns are matched by their labels, or refused. They are never silently taken by position."""

import cvxpy as cp
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import close

import convexreg as cr
from convexreg import conventions, penalties
from convexreg.sklearn import ConvexRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 3)), columns=list("abc"))
y = X @ [1.0, 2, 3]
FRAME = X.assign(y=y, number=range(400), w=RNG.uniform(1, 2, 400), key=RNG.integers(20, size=400))
KEYS = pd.DataFrame({"key": range(20), "more": 1.0})
STIRS = {
    "merge": lambda d: d.merge(dd.from_pandas(KEYS, npartitions=4), on="key"),
    "sort": lambda d: d.sort_values("key"),
    "set_index": lambda d: d.set_index("key"),
    "shuffle": lambda d: d.shuffle("key"),
    "drop_duplicates": lambda d: d.drop_duplicates(split_out=3),
    "filter": lambda d: d[d.number >= 150],
}


@pytest.mark.parametrize("stir", STIRS)
def test_the_rows_of_a_dask_frame_stay_together(stir):
    frame = STIRS[stir](dd.from_pandas(FRAME, npartitions=5))
    close(cr.ols(frame[list("abc")], 2 * frame.y, weights=frame.w).solve().coef, [2, 4, 6])


def test_dask_rows_whose_order_is_left_to_chance_are_refused():
    plain = dd.from_pandas(FRAME, npartitions=5)
    frame = plain.shuffle("key")
    columns = frame[list("abc")]
    for A, b in (
        (columns, y.to_numpy()),
        (columns.values, frame.y.values),
        (columns, plain.y),
        (columns.persist(), frame.y),
    ):
        with pytest.raises(cr.InputError, match="different orders"):
            cr.ols(A, b)
    for A, b in ((plain[list("abc")], y[::-1]), (X, frame.y)):
        with pytest.raises(cr.InputError, match="different order"):
            cr.ols(A, b)
    whole = frame[list("abcy")].to_dask_array(lengths=True)
    close(cr.ols(whole[:, :3], whole[:, 3]).solve().coef, [1, 2, 3])


def test_masked_cells_are_refused_on_every_route():
    A, b, masked = X.to_numpy(), y.to_numpy(), np.ma.masked_greater(y.to_numpy(), 6)
    lazy = da.from_array(A, chunks=100)
    for call in (
        lambda: cr.ols(da.ma.masked_greater(lazy, 2), b),
        lambda: cr.ols(lazy, masked),
        lambda: cr.ols(lazy, b, weights=abs(masked)),
        lambda: cr.ols(A, da.from_array(masked, asarray=False)),
        lambda: cr.ols(A, b).solve().predict(da.ma.masked_greater(lazy, 2)),
    ):
        with pytest.raises(cr.InputError, match="masked"):
            call()


def test_categories_do_not_pass_as_numbers():
    coded = X.assign(site=FRAME.key.astype("category"))
    for call in (
        lambda: cr.lasso(coded, y),
        lambda: cr.lasso(X, coded.site),
        lambda: cr.lasso(dd.from_pandas(coded, npartitions=2), y),
        lambda: cr.lasso(coded.astype(float), y).solve(lam=1).predict(coded),
        lambda: ConvexRegressor().fit(coded, y),
    ):
        with pytest.raises(cr.InputError, match="categorical"):
            call()


def test_a_series_is_one_row_by_name():
    fit = cr.lasso(X, y).solve(lam=1)
    for row in (X.iloc[0][["c", "a", "b"]], FRAME.iloc[0][::-1]):
        close(fit.predict(row), fit.fitted[:1])
    with pytest.raises(cr.InputError, match="only one of them"):
        fit.predict(X.iloc[0].rename({"a": "z"}))


def translated(name, argument, **params):
    return lambda v: conventions.to_model(name, X, y, **params, **{argument: v})


PER_COLUMN = {
    "weighted_l1": lambda v: (cr.Model(X, y, penalties.weighted_l1(v)), 300),
    "inside a function": lambda v: (cr.Model(X, y, lambda b: penalties.weighted_l1(v)(b) + cp.norm2(b)), 300),
    "weighted_l2_squared": lambda v: (cr.Model(X, y, penalties.weighted_l2_squared(v), standardize=True), 300),
    "elastic_net": lambda v: (cr.elastic_net(X, y, penalty_weights=v), 300),
    "initial": lambda v: (cr.adaptive_lasso(X, y, initial=v), 300),
    "groups": lambda v: (cr.Model(X, y, penalties.sparse_group(v)), 300),
    "glmnet": translated("glmnet", "penalty_factor", lambda_=0.3),
    "skglm": translated("skglm", "weights", alpha=0.3),
    "statsmodels": translated("statsmodels", "alpha"),
    "gglasso": translated("gglasso", "group", lambda_=0.3),
}


@pytest.mark.parametrize("name", PER_COLUMN)
def test_a_labelled_argument_is_matched_by_name(name):
    def coef(v):
        model, lam = PER_COLUMN[name](v)
        return model.solve(lam=lam).coef

    close(coef(pd.Series({"c": 1, "b": 1, "a": 2})), coef([2, 1, 1]))
    with pytest.raises(cr.InputError, match="labels"):
        coef(pd.Series({"u": 1, "v": 1, "w": 2}))


def test_group_weights_and_the_columns_of_d_are_matched_by_name():
    pairs = [
        [cr.group_lasso(X, y, ["g", "h", "h"], group_weights=v) for v in ({"h": 1, "g": 3}, [3, 1])],
        [cr.generalized_lasso(X, y, D) for D in (pd.DataFrame({"c": [2], "a": [-1], "b": [0]}), [[-1, 0, 2]])],
    ]
    for labelled, plain in pairs:
        close(labelled.solve(lam=300).coef, plain.solve(lam=300).coef)


def test_rows_in_another_order_are_refused():
    for call in (
        lambda: conventions.to_model("gglasso", X, y.sort_values(), lambda_=0.01),
        lambda: cr.lasso(X.to_numpy(), y, weights=FRAME.w.sort_values()),
        lambda: cr.select.cv(cr.lasso(X, y), folds=FRAME.key.sort_values()),
        lambda: ConvexRegressor().fit(X, y.sort_values()),
    ):
        with pytest.raises(cr.InputError, match="different order"):
            call()


@pytest.mark.parametrize("stir", ["merge", "sort", "shuffle"])
def test_shuffled_dask_rows_beside_rows_in_memory_are_refused(stir):
    frame, A = STIRS[stir](dd.from_pandas(FRAME, npartitions=5)), X.to_numpy()
    for call in (
        lambda: cr.ols(A, frame.y),
        lambda: cr.ols(A, frame.y.to_dask_array(lengths=True)),
        lambda: cr.ols(A, y, weights=frame.w),
        lambda: cr.closed_form.ols(A, frame.y),
        lambda: cr.select.cv(cr.lasso(A, y.to_numpy()), folds=frame.key),
        lambda: conventions.to_model("gglasso", A, frame.y, lambda_=0.01),
        lambda: ConvexRegressor().fit(A, frame.y),
    ):
        with pytest.raises(cr.InputError, match="different orders"):
            call()


def test_dask_rows_in_a_fixed_order_are_taken():
    frame = dd.from_pandas(FRAME, npartitions=5)
    close(cr.ols(X, frame.y, weights=frame.w).solve().coef, [1, 2, 3])
    close(ConvexRegressor(None).fit(frame[list("abc")], frame.y).coef_, [1, 2, 3])


FITTERS = {
    "model": lambda A, b: cr.ols(A, b).solve().coef,
    "closed ols": cr.closed_form.ols,
    "closed ridge": lambda A, b: cr.closed_form.ridge(A, b, 0),
    "estimator": lambda A, b: ConvexRegressor(None).fit(A, b).coef_,
}


@pytest.mark.parametrize("name", FITTERS)
def test_a_shared_row_label_must_stand_in_one_place(name):
    for A, b in ((X, y[::-1]), (X[:-1], y[1:][::-1]), (X.drop(3), y.drop(7))):
        with pytest.raises(cr.InputError, match="different order"):
            FITTERS[name](A, b)
    close(FITTERS[name](X, y.set_axis([f"r{i}" for i in y.index])), [1, 2, 3])


@pytest.mark.parametrize("name", FITTERS)
def test_no_fitter_reads_under_a_mask_or_across_labels(name):
    A, b = X.to_numpy(), y.to_numpy()
    masked = np.ma.masked_greater(A, 2)
    for arguments in ((masked, b), (list(masked), b), (A, np.ma.masked_greater(b, 6))):
        with pytest.raises(cr.InputError, match="masked"):
            FITTERS[name](*arguments)
    with pytest.raises(cr.InputError, match="labels"):
        FITTERS[name]([X.iloc[0][::-1], *(X.iloc[i] for i in range(1, 9))], b[:9])


def test_labelled_rows_of_d_are_matched_by_name():
    row = pd.Series({"c": 2, "a": -1, "b": 0})
    expected = cr.generalized_lasso(X, y, [[-1, 0, 2]]).solve(lam=300).coef
    for D in (row, row.to_dict(), [row], [row / 2, row[::-1] / 2]):
        close(cr.generalized_lasso(X, y, D).solve(lam=300).coef, expected)
    for D in (row.rename({"a": "z"}), pd.DataFrame([[2, -1, 0]], columns=list("caa"))):
        with pytest.raises(cr.InputError, match="labels"):
            cr.generalized_lasso(X, y, D)


def test_the_weights_of_listed_groups_are_labelled_by_number():
    def coef(v):
        return cr.group_lasso(X, y, [[0], [1, 2]], group_weights=v).solve(lam=300).coef

    close(coef(pd.Series({1: 1, 0: 3})), coef([3, 1]))
    with pytest.raises(cr.InputError, match="labels"):
        coef(pd.Series({"h": 1, "g": 3}))


def test_a_frame_of_one_row_is_matched_by_name():
    row = pd.DataFrame({"c": [1], "b": [1], "a": [2]})
    close(*(cr.lasso(X, y, penalty_weights=v).solve(lam=300).coef for v in (row, [2, 1, 1])))
    assert cr.select.model_error(row, {"a": 0, "b": 1, "c": 1}, X.cov()) == pytest.approx(4 * X.a.var())
    for call in (lambda: cr.lasso(X, y, penalty_weights=X[:2]), lambda: cr.group_lasso(X, y, X[:2])):
        with pytest.raises(cr.InputError, match="one row or one column"):
            call()


@pytest.mark.parametrize("frame", [X.astype(pd.SparseDtype(float, 0)), X.set_axis([2, 0, 1], axis=1)])
def test_the_estimator_matches_labelled_weights_by_name(frame):
    weights = pd.Series([2, 1, 1], index=frame.columns).iloc[[1, 0, 2]]
    found = ConvexRegressor(penalties.weighted_l1(weights), lam=300).fit(frame, y)
    close(found.coef_, cr.lasso(X, y, penalty_weights=[2, 1, 1]).solve(lam=300).coef)
    for rows in (frame.iloc[:, ::-1], np.ma.masked_greater(X.to_numpy(), 2)):
        with pytest.raises(ValueError, match=r"order|masked"):
            found.predict(rows)


def test_predict_matches_every_kind_of_row_by_name():
    fit = cr.ols(X, y).solve()
    for rows in (
        [X.iloc[0][::-1], X.iloc[1][::-1]],
        [X.iloc[0], FRAME.iloc[1][::-1]],
        X[:2].iloc[:, ::-1].to_dict("records"),
        cr.datasets.named(X[:2].to_numpy()[:, ::-1], "cba"),
    ):
        close(fit.predict(rows), y[:2])
    with pytest.raises(cr.InputError, match="repeated"):
        fit.predict(X[list("abca")])


def test_polars_frames():
    polars = pytest.importorskip("polars")
    lazy = polars.LazyFrame(X[list("cab")].to_dict("list"))
    close(cr.ols(X, y).solve().predict(lazy), y)
    row = polars.DataFrame({"c": [1], "b": [1], "a": [2]})
    close(*(cr.lasso(X, y, penalty_weights=v).solve(lam=300).coef for v in (row, [2, 1, 1])))
    for A, b in ((lazy, y), (dd.from_pandas(X, npartitions=2), lazy.select("a"))):
        with pytest.raises(cr.InputError, match="collect"):
            cr.ols(A, b)


def test_one_row_of_a_frame_is_read_as_coefficients_by_name():
    X, y = pd.DataFrame(np.eye(3), columns=list("abc")), [3, -2, 0.25]
    model = cr.lasso(X, y, intercept=False)
    assert cr.duals.kkt(model, pd.DataFrame({"c": [0], "b": [-1.5], "a": [2.5]}), lam=1).ok
    assert not cr.duals.kkt(model, pd.DataFrame({"c": [2.5], "b": [-1.5], "a": [0]}), lam=1).ok
