"""Multi-task, multinomial, Cox and Poisson fits, against those of other packages."""

import json

import numpy as np
import published
import pytest
from helpers import close

import convexreg as cr

STORED = json.loads(published.STORE.read_text())
MODELS = {name: case[:2] for name, case in (published.IN_R | published.in_python()).items() if case[0]}


@pytest.mark.parametrize("solver", ["auto", "CLARABEL"])
@pytest.mark.parametrize("name", MODELS)
def test_a_fit_is_the_published_one(name, solver):
    model, lam = MODELS[name]
    fit = model().solve(lam=lam, solver=solver)
    ours = np.concatenate([[fit.intercept], fit.coef]) if fit.model.intercept else fit.coef
    theirs = np.reshape(STORED[name], ours.shape)
    close(ours, theirs, 1e-7)
    assert np.array_equal(ours == 0, theirs == 0)


def test_cox_cross_validation_is_half_of_glmnets_deviance():
    model = cr.lasso(*published.veterans(), loss=cr.losses.cox, weights=published.WEIGHTS, standardize=True)
    lams = published.WEIGHTS.sum() * np.array(published.CV_LAMBDAS)
    close(2 * cr.select.cv(model, lams=lams, folds=published.FOLDS).score, STORED["glmnet cv cox"], 1e-7)
