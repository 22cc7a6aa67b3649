"""Other packages' answers, and the inputs that break them."""

import json

import numpy as np
import pytest
from helpers import B0, CASES, DATA, SOLVERS, close, data_of, model_of, tolerance
from numpy.testing import assert_allclose

import convexreg as cr

CONVEX = [name for name, c in CASES.items() if c["problem"]["penalty"] not in ("l0", "scad", "mcp")]


@pytest.mark.parametrize("name", CONVEX)
def test_convex_case(name):
    case = CASES[name]
    for expected in case["fits"]:
        model, strength = model_of(case, expected)
        fit, atol = model.solve(**strength), tolerance(case, expected)
        assert_allclose(fit.coef, expected["coef"], rtol=0, atol=atol)
        slack = atol * np.abs(model.X.mean(axis=0)).sum() + 10 * case["check"]["intercept_abs_diff"]
        assert fit.intercept == pytest.approx(expected["intercept"], rel=1e-12, abs=slack)
        assert fit.lam == pytest.approx(expected["lam1"] + expected["lam2"], rel=1e-9)


@pytest.mark.parametrize("name", [name for name, c in CASES.items() if c["kind"] == "lasso_path"])
def test_knots(name):
    case = CASES[name]
    path = model_of(case, case["fits"][0])[0].path()
    assert_allclose(path.knots, [fit["lam1"] for fit in case["fits"][:-1]], rtol=1e-8)
    for coef, fit in zip(path.coefs, case["fits"], strict=True):
        assert_allclose(coef, fit["coef"], rtol=0, atol=tolerance(case, fit))
    if "actions" in case["extra"]:
        assert path.events()[:-1] == [f"{'+-'[a < 0]}x{abs(a) - 1}" for a in case["extra"]["actions"]]


@pytest.mark.parametrize("kind", ["scad", "mcp"])
def test_nonconvex_case(kind):
    case = CASES[f"mild_a_skglm_{kind}"]
    for expected in case["fits"]:
        lam = expected["lam1"] * expected["params"]["alpha"]
        point = getattr(cr, kind)(*data_of(case), lam, case["problem"]["gamma"])
        assert_allclose(point.coef, expected["coef"], rtol=0, atol=tolerance(case, expected))
        assert point.certificate.ok and "stationary point" in str(point)
        *_, listed = getattr(cr, kind)(*data_of(case), [3 * lam, lam / 3, lam], case["problem"]["gamma"])
        assert_allclose(listed.coef, expected["coef"], rtol=0, atol=tolerance(case, expected))


def test_longley_matches_nist():
    fit, nist = cr.ols(*cr.datasets.longley()).solve(), CASES["longley_nist"]["fits"][0]
    assert_allclose([fit.intercept, *fit.coef], [nist["intercept"], *nist["coef"]], rtol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "reference", "exact", *SOLVERS])
@pytest.mark.parametrize("file", sorted(DATA.glob("hard/*.json")), ids=lambda file: file.stem)
def test_hard_input(file, solver):
    case = json.loads(file.read_text())
    method = cr.ridge if case["penalty"] == "l2sq" else cr.nonneg_lasso if case.get("nonneg") else cr.lasso
    model = method(case["X"], case["y"], intercept=case["intercept"], weights=case.get("weights"))
    strength, expect = {key: case[key] for key in ("lam", "t") if key in case}, case["expect"]
    if (solver, method, "t" in case) == ("OSQP", cr.ridge, True):
        with pytest.raises(cr.InputError, match=r"OSQP cannot take.*CLARABEL"):
            model.solve(**strength, solver=solver)
        return
    fit = model.solve(**strength, solver=solver)
    rtol = 1e-12 if solver in ("auto", "exact") else 1e-7 if "collinear" in file.stem else 1e-11
    close(fit.fitted, expect["fitted"], rtol)
    assert_allclose([fit.lam, fit.t, fit.intercept], [expect[k] for k in ("lam", "t", "intercept")], rtol=rtol)
    if expect["unique"]:
        assert_allclose(fit.coef, expect["coef"], rtol=rtol)  # zeros must be exact to pass


def test_table_3_on_every_route():
    report = cr.crosscheck(cr.lasso(*cr.datasets.hospital(), standardize=True), s=0.8)
    refined = [route for route in report.routes if not route.raw]
    assert report.agree and len(refined) >= 5
    for route in refined:
        assert [f"{b:.8f}" for b in route.fit.coef] == ["0.05812114", "0.93201364", "0.00000000", "-232.87973958"]


@pytest.mark.parametrize(
    ("t", "lam", "coef"),
    [(10.5, 1, [0, 0.5, 4.5, 5.5]), (9, 2, [0, 0, 4, 5]), (5, 6, [0, 0, 2, 3]), (1, 10, [0, 0, 0, 1])],
)
def test_xias_example_on_every_route(t, lam, coef):
    report = cr.crosscheck(cr.lasso(np.eye(4), B0, intercept=False), t=t)
    assert report.agree and report["closed form, orthonormal"].certificate.ok
    for route in (route for route in report.routes if not route.raw):
        assert_allclose([route.fit.lam, *route.fit.coef], [lam, *coef], rtol=1e-12, err_msg=route.name)
