"""Pictures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from convexreg.plot.curves import kkt, path, selection, t_to_lambda
from convexreg.plot.shapes import geometry, projection

__all__ = ["geometry", "kkt", "path", "projection", "selection", "t_to_lambda"]
