"""How small each residual must be."""

from __future__ import annotations

from typing import NamedTuple


class Policy(NamedTuple):
    kkt: float  # for each of the four KKT residuals
    gap: float  # for the objective's excess, as a share of the objective
    stationarity: float = 0.0  # in place of `kkt` for that one condition, if it is larger

    @property
    def tolerances(self) -> tuple[float, ...]:
        """For stationarity, primal feasibility, dual feasibility, slackness and the gap."""
        return max(self.stationarity, self.kkt), self.kkt, self.kkt, self.kkt, self.gap


# Exact answers score about 1e-16, and a 1% error in a tiny lam scores 1e-11.
TO_ROUNDING = Policy(kkt=1e-13, gap=1e-9)

# Projections on exponential, power and semidefinite cones are found by iteration, and keep fewer digits.
WITH_CURVED_CONES = Policy(kkt=1e-11, gap=1e-9)

# On a degenerate cone problem Newton's method can stall, with kinks that are neither met nor left.
# The gap does not need them told apart, so it carries the verdict, and is held to more.
STALLED = Policy(kkt=1e-11, gap=1e-10, stationarity=1.0)

# Where the penalty sets no bound on a coefficient, the gap covers all points up to this many
# times its size. Past that, a gain would need columns that are dependent to some ten digits.
HORIZON = 1e6

# A fit is not asked to resolve eta beyond this many roundings of its typical size. Without such a
# floor, a fit that interpolates would have to show a share of an objective that is itself rounding.
RESOLUTION = 1e4

NEAR_KINK = 2e-3  # a failure is put down to a missed kink only up to this distance from it
POORLY_DETERMINED = 1e-7  # an estimated coefficient error that is worth telling
