"""Model, Fit, Path and the catalogue of methods."""
