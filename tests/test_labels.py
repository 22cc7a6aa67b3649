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
