"""Where does each coefficient reach zero? Xia's worked example, three ways."""

import numpy as np

import convexreg as cr

b0 = np.array([0.5, 1, 5, 6])
model = cr.lasso(np.eye(4), b0, intercept=False)

print(model.path(), end="\n\n")
print("The closed form's knots:", cr.closed_form.orthonormal_knots(b0).ts, end="\n\n")
print(cr.exact.solve(model, t=10), end="\n\n")
print(cr.crosscheck(model, t=5), end="\n\n")

print("Xia's ridge formula, b0 / (1 + t):")
print(cr.falsify(lambda X, y, t: X.T @ y / (1 + t), cr.ridge, design="orthonormal"))
