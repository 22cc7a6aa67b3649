"""Cut a Newton step short at the first inequality that it switches, as the simplex method does.

On a face with no curvature only the Jacobian's shift keeps the step finite, so the step says
which way to go and not how far. With u = z - s in scaled units, a row is active where u > 0.
"""

from __future__ import annotations

import numpy as np

from convexreg.cones.cones import NONNEG
from convexreg.cones.program import Entries, Program, Scales
from convexreg.inputs import Array

SIMULTANEOUS = 1 + 1e-9  # crossings this close in time are a tie that the solve's rounding broke
RELEASE_AHEAD = 30  # an active row due to leave within this many times the step leaves now, to save steps
CURVED_MOVE = 0.5  # of a curved cone's scale: further out, its linearisation says little
DRIVES = 1e-3  # a variable that moves by less than this share of a row's move does not drive that row
PAST_KINK = 1e-3  # of |s|: a switched row goes this far across, so that rounding cannot switch it back
LEAST_PAST_KINK = 1e-20  # the same where s = 0; too small to show in any residual


def to_first_kinks(program: Program, scales: Scales, x: Array, z: Array, dx: Array, dz: Array) -> tuple[Array, Array]:
    """(x, z) + share (dx, dz), with the inequalities that cross first put on their other side.

    Inequalities that share no variable are switched together.
    """
    block, cones = program.block, program.block.cones
    s = block.slack(x) / scales.row
    ds = -block.A.times(dx, len(z)) / scales.row
    u = z / scales.z - s
    du = dz / scales.z - ds
    active = u > 0
    crosses = (cones.kind == NONNEG) & (active != (u + du > 0))
    time = np.where(crosses, -u / du, np.inf)

    share = time.min(initial=1.0)
    if not cones.polyhedral:
        largest = np.abs(du[cones.kind > NONNEG]).max()
        share = min(share, CURVED_MOVE / max(largest, CURVED_MOVE))

    preceded = _is_preceded(block.A, time, np.abs(dx / scales.x), np.abs(du))
    enters = ~active & (~preceded | (time <= share * SIMULTANEOUS))
    leaves = active & (time <= share * RELEASE_AHEAD)
    switched = crosses & (enters | leaves)

    s = s + share * ds
    across = s + np.sign(du) * (PAST_KINK * np.abs(s) + LEAST_PAST_KINK)
    return x + share * dx, np.where(switched, across * scales.z, z + share * dz)


def _is_preceded(A: Entries, time: Array, variable_move: Array, row_move: Array) -> Array:
    """For each row, whether some variable that drives it is in another row that crosses sooner."""
    first = np.full(len(variable_move), np.inf)
    np.minimum.at(first, A.col, time[A.row])
    sooner = time[A.row] > first[A.col] * SIMULTANEOUS
    drives = variable_move[A.col] > DRIVES * row_move[A.row]
    return np.bincount(A.row, sooner & drives, len(time)) > 0
