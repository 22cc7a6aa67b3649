"""Cone programs, and cvxpy's canonical form. Nothing here knows of regression."""
