"""The main job on embedded data."""

from __future__ import annotations

import numpy as np

from convexreg import closed_form, datasets, duals
from convexreg.cli.output import Result, fit_record, path_record
from convexreg.model.catalogue import lasso
from convexreg.verify.crosscheck import crosscheck


def run() -> Result:
    b0 = np.array([0.5, 1, 5, 6])
    example = lasso(np.eye(4), b0, intercept=False)
    path = example.path()
    knots = closed_form.orthonormal_knots(b0)
    at_five = example.solve(t=5)

    model = lasso(*datasets.hospital(), standardize=True)
    routes = crosscheck(model, s=0.8)
    fit = routes["OSQP, refined"]  # its multiplier is the dual of the ball's cvxpy constraint
    lam = duals.t_to_lambda(model, fit.t)
    back = duals.lambda_to_t(model, lam)
    sections = {
        "1. Xia's example: X = I and y = (0.5, 1, 5, 6)": f"{path}\n\nThe closed form puts the knots at "
        f"t = {knots.ts.tolist()}, lam = {knots.lams.tolist()}.\n"
        f"At t = 5 the fit is {at_five.coef.tolist()}, with lam = {at_five.lam:g}.",
        "2. The hospital data: standardised lasso at s = 0.8": fit,
        "3. Its KKT conditions, with lam from cvxpy's dual": f"{duals.multipliers(fit)}\n\n{fit.certificate}",
        "4. From t to lambda and back": f"t = {fit.t:.12g}  ->  lam = {lam:.12g}  ->  t = {back:.12g}\n"
        f"Every coefficient is zero from lambda_max = {duals.lambda_max(model):.12g}.",
        "5. Cross-check": routes,
    }
    record = {
        "xia": path_record(path),
        "hospital": fit_record(fit),
        "round_trip": {"t": fit.t, "lam": lam, "t_again": back},
        "crosscheck": {"agree": routes.agree, "lam": {r.name: r.fit.lam for r in routes.routes}},
    }
    text = "\n\n\n".join(f"{title}\n{'=' * len(title)}\n\n{body}" for title, body in sections.items())
    return Result(text, record, 0 if routes.agree else 3)
