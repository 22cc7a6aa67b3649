"""Reading and rewriting cvxpy's expression trees."""
