"""Trend filters and their kin, by an active set of knots."""
