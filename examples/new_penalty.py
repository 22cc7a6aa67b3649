"""Does my penalty work? From its definition to a certified path."""

import cvxpy as cp

import convexreg as cr


def sparse_and_smooth(beta):
    return cp.norm1(beta) + cp.sum_squares(cp.diff(beta))


model = cr.Model(*cr.datasets.diabetes(), sparse_and_smooth, standardize=True)
print(cr.duals.multipliers(model.solve(t=40.0)))
print(model.path())
