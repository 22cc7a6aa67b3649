"""How small each residual must be."""

from __future__ import annotations

from typing import NamedTuple


class Policy(NamedTuple):
    kkt: float  # for each of the four KKT residuals
    gap: float  # for the objective's excess, as a share of the objective
    stationarity: float = 0.0  # in place of `kkt` for that one condition, if it is larger
    excused: float = 0.0  # the gap is for a problem whose numbers may differ by this, or by their rounding

    @staticmethod
    def to(tolerance: float) -> Policy:
        """A user's own, for an answer that was never refined."""
        return Policy(kkt=tolerance, gap=tolerance, excused=tolerance)

    @property
    def tolerances(self) -> tuple[float, ...]:
        """For stationarity, primal feasibility, dual feasibility, slackness and the gap."""
        return max(self.stationarity, self.kkt), self.kkt, self.kkt, self.kkt, self.gap


# Exact answers score about 1e-16, and a 1% error in a tiny lam scores 1e-11.
TO_ROUNDING = Policy(kkt=1e-13, gap=1e-9)

# Projections on exponential, power and semidefinite cones are found by iteration, and keep fewer digits.
WITH_CURVED_CONES = Policy(kkt=1e-11, gap=1e-9)

# On a degenerate cone problem Newton's method can stall, with kinks that are neither met nor left.
# The gap does not need them told apart, so it carries the verdict, and is held to more. The table
# of routes asks for this only when nothing else is certified, and `certificate.stalled` then says so.
STALLED = Policy(kkt=1e-11, gap=1e-10, stationarity=1.0)

# The gap covers the points at which no coefficient has moved by more than this many times its scale.
# A slope of 1e-15 of its terms, which is rounding, is worth 1e-9 over that distance.
HORIZON = 1e6

# Rounding is excused, so a witness could hide a slope behind huge dual variables that cancel. Up to
# this many times the loss's own terms, what they hide is under 1e-7 of those, and costs about its square.
MAX_CANCELLING = 1e8

# The cost of rounding the coefficients to doubles is excused, but only while that leaves eta two digits.
MAX_ROUNDING = 1e-2

# A fit is not asked to resolve eta beyond this many roundings of its typical size. Otherwise a fit
# that interpolates would have to show a share of an objective that is itself rounding.
RESOLUTION = 1e4

NEAR_KINK = 2e-3  # a failure is put down to a missed kink only up to this distance from it
POORLY_DETERMINED = 1e-7  # an estimated coefficient error that is worth telling
