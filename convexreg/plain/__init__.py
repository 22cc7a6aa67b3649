"""Any cvxpy problem, put to the same cone code and the same checker as a regression."""
