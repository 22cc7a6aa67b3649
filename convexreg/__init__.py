"""Regression declared in cvxpy, with KKT multipliers and a certificate for every answer."""

from convexreg import closed_form, datasets, duals, exact, losses, penalties
from convexreg.checks.certificate import Certificate
from convexreg.errors import *
from convexreg.fit import Fit
from convexreg.methods import *
from convexreg.model import Model
from convexreg.nonconvex import mcp, scad
from convexreg.verify.crosscheck import crosscheck
from convexreg.path import Path
