"""The claims of the WPI report, "basic proofs for lasso", in its order."""

from convexreg.papers.wpi import experiments, lasso_theory, least_squares

CLAIMS = [*least_squares.CLAIMS, *lasso_theory.CLAIMS, *experiments.CLAIMS]
