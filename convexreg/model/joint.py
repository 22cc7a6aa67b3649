"""Fits and paths of a model that has several named penalties."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from convexreg import inputs
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.source import M
from convexreg.problem import several
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED
from convexreg.report import Report, Table, number
from convexreg.routes.complete import completed


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(Fit[M]):
    """The minimiser of  loss + sum_k lam_k P_k,  where each lam_k is given or is the multiplier of P_k <= t_k.

    `strength`, `lam` and `t` are dicts. `single` is the same fit, of the one problem that was solved.
    """

    _single: Any = None

    @staticmethod
    def of(model: Any, at: several.Strengths, single: Fit) -> JointFit:
        balls = list(several.balls(at))
        bounds = dict(zip(balls[::-1], single.certificate.constraints[::-1], strict=False))  # they come last
        lam = {
            name: value if not ball else float(bounds[name].multiplier) if name in bounds else 0.0
            for name, (ball, value) in at.items()
        }
        same = {field.name: getattr(single, field.name) for field in fields(Fit)}
        same.update(model=model, strength=at, lam=lam)
        return JointFit(**same, _single=single)

    @property
    def single(self) -> Fit:
        return self._single

    @cached_property
    def t(self) -> dict[str, float]:  # type: ignore[override]
        return {name: _penalty_at(several.alone(self.model.problem, name), self.coef) for name in self.lam}

    @property
    def s(self) -> None:
        return None

    @property
    def objective(self) -> float:
        """loss + lam t for each penalty that was given a lam."""
        charged = [name for name, (ball, value) in self.strength.items() if not ball and 0 < value < math.inf]
        return self.loss + sum(self.lam[name] * self.t[name] for name in charged)

    def _heading(self) -> Iterator[str | Table]:
        yield f"loss = {number(self.loss)}"
        yield Table(("penalty", "lam", "t"), [(str(name), self.lam[name], self.t[name]) for name in self.lam])


def _penalty_at(alone: Problem, coef: Array) -> float:
    """Its further variables are chosen anew, since a ball with slack leaves them free."""
    known = np.pad(coef.ravel(), (0, alone.layout.levels))
    return alone.penalty_at(completed(alone, UNPENALISED, known).coef if alone.layout.variables else known)


@dataclass(frozen=True, eq=False, repr=False)
class JointPath(Report):
    """`fits` at one set of strengths after another. `lams` and `ts` hold an array for each penalty."""

    model: Any
    fits: tuple[JointFit, ...]
    knots = None

    def __len__(self) -> int:
        return len(self.fits)

    def _stacked(self, values: Any) -> Array:
        return inputs.frozen(np.array(list(values)))

    lams = property(lambda self: {name: self._stacked(fit.lam[name] for fit in self.fits) for name in self.fits[0].lam})
    ts = property(lambda self: {name: self._stacked(fit.t[name] for fit in self.fits) for name in self.fits[0].lam})
    coefs = property(lambda self: self._stacked(fit.coef for fit in self.fits))
    intercepts = property(lambda self: self._stacked(fit.intercept for fit in self.fits))
    residuals = property(lambda self: self._stacked(fit.certificate.worst for fit in self.fits))

    def at(self, *, lam: Any = None, t: Any = None) -> JointFit:
        return self.model.solve(lam=lam, t=t)

    def _parts(self) -> Iterator[str | Table]:
        yield f"{len(self)} certified fits; largest KKT residual {self.residuals.max():.1e}."
        columns = {f"{key} {name}": v for key, part in (("lam", self.lams), ("t", self.ts)) for name, v in part.items()}
        rows = zip(*columns.values(), (len(fit.active) for fit in self.fits), strict=True)
        yield Table((*columns, "non-zero"), list(rows))
