"""A regression method on some data, which can be declared, solved and followed along a path."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg import inputs, losses
from convexreg.errors import CertificationError, InputError, UnboundedError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.path import Path
from convexreg.problem import data as dataset
from convexreg.problem.declaration import Declarations
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED, Solution, Strength
from convexreg.routes import ends, paths
from convexreg.routes import solve as routes
from convexreg.routes.judge import Answer


class Model:
    """minimise  sum_i w_i loss(eta_i, y_i) + lam P(beta),  or the loss alone under  P(beta) <= t,

    with eta = intercept + X beta. `penalty(beta)` is a scalar cvxpy expression, `loss(eta, y)` has
    one entry a row, and `constraints(beta)` is a list. With `standardize`, P sees the coefficients
    of columns with unit standard deviation; all else stays in the caller's units.

    >>> model = Model([[1, 0], [0, 1]], [1, 5], cp.norm1, intercept=False)
    >>> model.solve(t=2).coef
    array([0., 2.])
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        penalty: Callable[[Any], Any] | None = None,
        *,
        loss: Callable[[Any, Array], Any] = losses.squared,
        constraints: Callable[[Any], Any] | None = None,
        intercept: bool = True,
        standardize: bool = False,
        weights: Any = None,
    ) -> None:
        intercept, standardize = inputs.flag(intercept, "intercept"), inputs.flag(standardize, "standardize")
        if inputs.is_dask(X):
            from convexreg.problem.tall import reduce

            data = reduce(X, y, weights, intercept)
        else:
            data = dataset.validate(X, y, weights, intercept)
        declared = Declarations().changed(data, penalty=penalty, loss=loss, constraints=constraints)
        self.problem = Problem.of(data, declared, standardize)

    @classmethod
    def of(cls, problem: Problem) -> Model:
        model = object.__new__(cls)
        model.problem = problem
        return model

    def replace(self, **changes: Any) -> Model:
        """This model with another `penalty`, `loss`, `constraints` or `standardize`."""
        for name in changes.keys() - {"penalty", "loss", "constraints", "standardize"}:
            raise InputError(f"replace takes penalty, loss, constraints and standardize. For {name}, make a new Model.")
        if "standardize" in changes:
            changes["standardize"] = inputs.flag(changes["standardize"], "standardize")
        return Model.of(self.problem.changed(**changes))

    X = property(lambda self: self.problem.given.rows.X)
    y = property(lambda self: self.problem.given.rows.y)
    weights = property(lambda self: self.problem.given.rows.weights)
    names = property(lambda self: self.problem.data.names)
    intercept = property(lambda self: self.problem.data.intercept)
    standardize = property(lambda self: self.problem.standardize)
    penalty = property(lambda self: getattr(self.problem.declared.penalty, "function", None))
    loss = property(lambda self: getattr(self.problem.declared.loss, "function", losses.squared))
    constraints = property(lambda self: getattr(self.problem.declared.constraints, "function", None))

    def __repr__(self) -> str:
        return f"<Model of {self.problem.data.n} rows and {self.problem.data.p} columns>"

    @cached_property
    def full_radius(self) -> float | None:
        """The least P of an unpenalised fit: t at s = 1. None if that is 0 or there is no such fit."""
        try:
            t = self.solve(lam=0).t
        except UnboundedError:
            return None
        return t if 0 < t < math.inf else None

    def strength(self, lam: Any = None, t: Any = None, s: Any = None) -> Strength:
        """The form and the value that exactly one of `lam`, `t` and `s` asks for."""
        if self.penalty is None and lam is t is s is None:
            return UNPENALISED
        name, value = inputs.one_of(lam=lam, t=t, s=s)
        signed = name == "t" and self.problem.penalty is not None and not self.problem.penalty.is_nonneg
        value = inputs.scalar(value, name, -1e300 if signed else 0.0)
        if self.penalty is None and (name, value) != ("lam", 0):
            raise InputError(f"This model has no penalty, so it takes no {name}=.")
        if name != "s":
            return Strength(name == "t", value)
        if self.full_radius is None:
            raise InputError("s is not defined: the unpenalised fit does not exist, or its P is 0. Give t= or lam=.")
        return Strength(True, value * self.full_radius)

    def declare(self, *, lam: Any = None, t: Any = None, s: Any = None) -> cp.Problem:
        """The method's definition, as a plain cvxpy problem. The ball is its first constraint."""
        return self.problem.declare(self.strength(lam, t, s))

    def solve(self, *, lam: Any = None, t: Any = None, s: Any = None, solver: str = "auto", refine: bool = True) -> Fit:
        """The certified fit at exactly one of `lam`, `t` and `s`.

        `solver` is "auto", "reference", "exact" or the name of a cvxpy solver. `refine=False`
        returns that solver's own answer and dual, with a certificate that may well fail.
        Otherwise an answer that cannot be certified raises CertificationError.
        """
        strength, refine = self.strength(lam, t, s), inputs.flag(refine, "refine")
        answer = routes.solve(self.problem, strength, solver) if refine else routes.raw(self.problem, strength, solver)
        return self.accept(answer, strength, strict=refine)

    def at(self, strength: Strength) -> Fit:
        """`solve`, for a strength that is already read."""
        return self.solve(t=strength.value) if strength.ball else self.solve(lam=strength.value)

    def near(self, fit: Fit, strength: Strength) -> Fit:
        """The same, with the search for a multiplier begun at that of a `fit` to like data."""
        start = Solution(fit.coef, fit.level, fit.lam) if self.problem.as_ridge else None
        return self.accept(routes.solve(self.problem, strength, start=start), strength)

    def accept(self, answer: Answer | None, strength: Strength, strict: bool = True) -> Fit:
        """The Fit for a route's answer."""
        if answer is None:
            raise CertificationError(
                f"No route gave an answer at {strength}. If a constraint has no interior, write it with ==."
            )
        found, certificate = answer
        fit = Fit(self, strength, found.coef, float(found.level), float(certificate.lam), found.route, certificate)
        if strict and not certificate.ok:
            raise CertificationError(f"No route could certify an answer at {strength}.\n\n{certificate}", fit)
        return fit

    @cached_property
    def most_penalised(self) -> Fit:
        """The fit at the least P that the constraints allow. Its `lam` is lambda_max."""
        if self.penalty is None:
            raise InputError("This model has no penalty.")
        return self.accept(ends.most_penalised(self.problem), Strength(True, ends.least_penalty(self.problem)))

    @property
    def lambda_max(self) -> float:
        return math.inf if ends.least_penalty(self.problem) == -math.inf else self.most_penalised.lam

    def path(self, lams: Any = None, *, ts: Any = None, s: Any = None) -> Path:
        """Certified fits at each of `lams`, `ts` or `s`, in the order given.

        With none of them: every knot of a lasso, and for other methods a falling grid of lam.
        """
        if self.penalty is None:
            raise InputError("This model has no penalty, so it has no path.")
        if lams is ts is s is None:
            if self.problem.has_knots:
                return Path(self, *paths.knots(self.problem, self._certified))
            lams = self.default_lams
        ball, values = self._strengths(lams, ts, s)
        order = np.argsort(values if ball else -values, kind="stable")
        trace = paths.along(self.problem, ball, values[order], self._certified)
        if (order[1:] > order[:-1]).all():
            return Path(self, *trace)
        back = np.argsort(order)
        return Path(self, trace.lams[back], trace.coefs[back], trace.levels[back], trace.residuals[back])

    @property
    def default_lams(self) -> Array:
        return paths.default_lams(self.problem, self.lambda_max)

    def _strengths(self, lams: Any, ts: Any, s: Any) -> tuple[bool, Array]:
        name, given = inputs.one_of(lams=lams, ts=ts, s=s)
        values = np.atleast_1d(inputs.floats(given, name))
        if values.ndim != 1 or not len(values):
            raise InputError(f"{name} must be a list of one or more numbers.")
        key = {"lams": "lam", "ts": "t", "s": "s"}[name]
        ball = self.strength(**{key: values.min()}).ball  # the least value, or a NaN, shows any fault
        inputs.require_memory(8 * len(values) * self.problem.data.p, f"A path of {len(values)} points")
        return ball, values * self.full_radius if name == "s" and self.full_radius else values

    def _certified(self, strength: Strength, start: Solution | None) -> Answer:
        answer = routes.solve(self.problem, strength, start=start)
        self.accept(answer, strength)
        assert answer is not None
        return answer
