"""Least squares with a separable penalty, by active sets. It shares no code with cvxpy."""
