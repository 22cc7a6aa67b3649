"""What do the hospital data say? The WPI report's analysis, with all its figures.

The pictures are saved in the current folder, as hospital_*.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import convexreg as cr
from convexreg import duals, inference, plot, select

X, y = cr.datasets.hospital()
print("Table 2: least squares", inference.summary(cr.ols(X, y).solve()), sep="\n\n")
print("\nStepwise selection", select.stepwise(cr.ols(X, y)), sep="\n\n")

lasso = cr.lasso(X, y, standardize=True)
chosen = select.gcv(lasso, s=np.arange(101) / 100)
print("\nTable 3: the lasso", chosen, duals.multipliers(chosen.fit), sep="\n\n")
print(inference.summary(chosen.fit), inference.summary(chosen.fit, "bootstrap"), sep="\n\n")

pair = cr.datasets.named(X[:, [1, 3]], ["days", "length"])
pictures = {
    "projection": plot.projection(cr.ols(cr.datasets.named(X[:, 2:], X.columns[2:]), y)),
    "ridge_ball": plot.geometry(cr.ridge(pair, y, standardize=True), s=0.3),
    "lasso_ball": plot.geometry(cr.lasso(pair, y, standardize=True), s=0.45),
    "path": plot.path(lasso),
    "t_to_lambda": plot.t_to_lambda(lasso),
    "kkt": plot.kkt(chosen.fit),
    "gcv": plot.selection(chosen),
    "cv": plot.selection(select.cv(lasso, s=np.arange(21) / 20)),
}
for name, ax in pictures.items():
    ax.figure.savefig(f"hospital_{name}.png", dpi=110)
plt.close("all")
