"""Tools that put a formula, a paper or another solver to the test."""
