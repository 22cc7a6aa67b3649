"""The rest of a point whose coefficients are given: the intercepts and further variables that suit them best."""

from __future__ import annotations

import math

import numpy as np

from convexreg.cones import newton
from convexreg.cones.program import Program, stack
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED, Solution, Strength
from convexreg.routes.conic import least, subspace
from convexreg.routes.conic.frame import Frame, sizes
from convexreg.routes.conic.route import inside_domain
from convexreg.routes.intercept import best_level, with_best_levels

RESTATEMENTS = 3  # the first sizes of the further variables are only a guess


@np.errstate(all="ignore")
def completed(problem: Problem, strength: Strength, known: Array) -> Solution:
    """`known` is the start of a point: the coefficients, and perhaps the levels."""
    layout, stated = problem.layout, problem.stated
    if layout.is_plain:
        return Solution(known, best_level(problem, known))
    point = np.pad(known, (0, problem.data.p - len(known)))
    of_loss = {id(variable) for variable in problem.total.further} if problem.total else set()
    if of_loss & set(map(id, stated.further(None))):  # then they depend on the strength
        return Solution(_minimised(problem, _finite(strength), point, len(known), with_loss=True))
    if of_loss or (len(known) < layout.level_places.stop and not problem.loss.has_curvature):
        point = _minimised(problem, UNPENALISED, point, len(known), with_loss=True)
    elif len(known) < layout.level_places.stop:
        point = with_best_levels(problem, point)
    if others := [variable for variable in layout.variables if id(variable) not in of_loss]:
        places = np.concatenate([layout.further.free_places(variable) for variable in others])
        point[places] = _minimised(problem, least.UNIT, point, layout.level_places.stop, with_loss=False)[places]
    return Solution(point, best_level(problem, point))


def _finite(strength: Strength) -> Strength:
    return strength if strength.value < math.inf else UNPENALISED if strength.ball else Strength(True, 0.0)


def _minimised(problem: Problem, strength: Strength, point: Array, held: int, with_loss: bool) -> Array:
    """With its first `held` entries fixed."""
    known = point[:held]
    for _ in range(RESTATEMENTS):
        frame = Frame.near(problem, strength, sizes(problem, coef=point), point)
        without_loss = stack([frame.weighted, frame.constraints.block], len(frame.size))
        program = frame.whole() if with_loss else Program.unforced(without_loss, frame.size)
        found = newton.solve(program.fixing(known))
        point = np.append(known, subspace.rounded(found.x[held : len(point)], frame.size[held:-1]))
        if found.error <= newton.AT_ROUNDING and frame.matches(Frame.near(problem, strength, frame.size, point)):
            break
    return np.append(known, inside_domain(problem, point)[held:])
