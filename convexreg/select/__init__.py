"""Choosing the strength, and choosing a subset."""

from convexreg.select.criteria import aic, bic, cp, degrees_of_freedom, gcv, model_error, prediction_error
from convexreg.select.cross_validation import cv
from convexreg.select.subsets import best_subset, stepwise

__all__ = [
    "aic",
    "best_subset",
    "bic",
    "cp",
    "cv",
    "degrees_of_freedom",
    "gcv",
    "model_error",
    "prediction_error",
    "stepwise",
]
