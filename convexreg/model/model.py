"""A regression method on some data, which can be declared, solved and followed along a path."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg import inputs, losses
from convexreg.errors import CertificationError, InputError, UnboundedError
from convexreg.inputs import Array
from convexreg.memory import require_memory
from convexreg.model.fit import Fit
from convexreg.model.joint import JointFit, JointPath
from convexreg.model.path import Path
from convexreg.parallel import progress
from convexreg.problem import data as dataset
from convexreg.problem import several
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED, Solution, Strength
from convexreg.problem.statement import Statement
from convexreg.routes import ends, paths
from convexreg.routes import solve as routes
from convexreg.routes.judge import Answer


class Model:
    """minimise  sum_i w_i loss(eta_i, y_i) + lam P(beta),  or the loss alone under  P(beta) <= t,

    with eta = intercept + X beta + offset. `penalty(beta)` is a scalar cvxpy expression, `loss(eta, y)` has
    one entry a row, and `constraints(beta)` is a list. With `standardize`, P sees the coefficients
    of columns with unit standard deviation; all else stays in the caller's units.

    A penalty or a loss may make variables of its own and return `(expression, constraints)`, and then means the
    minimum over them. If y has q columns, beta is p x q. A dict of penalties gives each its own strength.

    >>> model = Model([[1, 0], [0, 1]], [1, 5], cp.norm1, intercept=False)
    >>> model.solve(t=2).coef
    array([0., 2.])
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        penalty: Callable[[Any], Any] | Mapping[str, Callable[[Any], Any]] | None = None,
        *,
        loss: Callable[[Any, Array], Any] = losses.squared,
        constraints: Callable[[Any], Any] | None = None,
        intercept: bool = True,
        standardize: bool = False,
        weights: Any = None,
        offset: Any = None,
    ) -> None:
        intercept, standardize = inputs.flag(intercept, "intercept"), inputs.flag(standardize, "standardize")
        if inputs.is_dask(X):
            from convexreg.problem.tall import reduce

            if offset is not None or np.shape(y)[1:] not in ((), (1,)):
                raise InputError("A Dask array takes one column of y, and no offset: subtract that from y.")
            data = reduce(X, y, weights, intercept)
        else:
            data = dataset.validate(X, y, weights, intercept, offset, are_labels=loss is losses.multinomial)
        stated = Statement().changed(data, penalty=penalty, loss=loss, constraints=constraints)
        self.problem = Problem.of(data, stated, standardize)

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
    names = property(lambda self: self.problem.given.names)
    intercept = property(lambda self: self.problem.has_intercept)
    offset = property(lambda self: self.problem.given.offset)
    classes = property(lambda self: self.problem.given.classes)
    standardize = property(lambda self: self.problem.standardize)
    penalty = property(lambda self: getattr(self.problem.stated.penalty, "function", None))
    loss = property(lambda self: getattr(self.problem.stated.loss, "function", losses.squared))
    constraints = property(lambda self: getattr(self.problem.stated.constraints, "function", None))

    def __repr__(self) -> str:
        return f"<Model of {self.problem.given.n} rows and {self.problem.given.p} columns>"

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
        if self.problem.stated.several:
            raise InputError("This takes a model with one penalty, and this one has several.")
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

    def single(self, lam: Any = None, t: Any = None, s: Any = None) -> tuple[Model, Strength]:
        """A model with one penalty, and its strength, that state the same problem."""
        if not self.problem.stated.several:
            return self, self.strength(lam, t, s)
        problem, strength = several.as_one(self.problem, self._several(lam, t, s))
        return Model.of(problem), strength

    def _several(self, lam: Any, t: Any, s: Any) -> several.Strengths:
        if s is not None:
            raise InputError("With several penalties, give each a lam= or a t=.")
        return several.strengths(self.problem, lam, t)

    def declare(self, *, lam: Any = None, t: Any = None, s: Any = None) -> cp.Problem:
        """The method's definition, as a plain cvxpy problem. The ball is its first constraint; several come last."""
        model, strength = self.single(lam, t, s)
        return model.problem.declare(strength)

    def solve(self, *, lam: Any = None, t: Any = None, s: Any = None, solver: str = "auto", refine: bool = True) -> Fit:
        """The certified fit at exactly one of `lam`, `t` and `s`; with several penalties, at dicts `lam` and `t`.

        `solver` is "auto", "reference", "exact" or the name of a cvxpy solver. `refine=False`
        returns that solver's own answer and dual, with a certificate that may well fail.
        Otherwise an answer that cannot be certified raises CertificationError.
        """
        (model, strength), refine = self.single(lam, t, s), inputs.flag(refine, "refine")
        if model is not self:
            return JointFit.of(
                self, self._several(lam, t, s), model.solve(lam=strength.value, solver=solver, refine=refine)
            )
        answer = routes.solve(self.problem, strength, solver) if refine else routes.raw(self.problem, strength, solver)
        return self.accept(answer, strength, strict=refine)

    def at(self, strength: Strength) -> Fit:
        """`solve`, for a strength that is already read."""
        return self.solve(t=strength.value) if strength.ball else self.solve(lam=strength.value)

    def near(self, fit: Fit, strength: Strength) -> Fit:
        """The same, with the search for a multiplier begun at that of a `fit` to like data."""
        start = Solution(fit.point, fit.level, fit.lam) if self.problem.as_ridge else None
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
    def lambda_max(self) -> Any:
        """With several penalties, a dict that holds each one's, were it alone."""
        if self.problem.stated.several:
            return {name: model.lambda_max for name, model in self.each_alone.items()}
        return math.inf if ends.least_penalty(self.problem) == -math.inf else self.most_penalised.lam

    @cached_property
    def each_alone(self) -> dict[str, Model]:
        return {name: Model.of(several.alone(self.problem, name)) for name in self.problem.stated.several or ()}

    def path(self, lams: Any = None, *, ts: Any = None, s: Any = None) -> Any:
        """Certified fits at each of `lams`, `ts` or `s`, in the order given.

        With none of them: every knot of a lasso, and for other methods a falling grid of lam.
        With several penalties, `lams` and `ts` are dicts of numbers and of lists of one length.
        """
        if self.problem.stated.several:
            return self._joint_path(self.grids(lams, ts, s))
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

    def grids(self, lams: Any, ts: Any, s: Any) -> several.Grids:
        """For several penalties. By default each lam falls from its own lambda_max."""
        if lams is ts is s is None:
            lams = {name: several.thinned(model.default_lams) for name, model in self.each_alone.items()}
        return several.grids(self.problem, lams, ts, s)

    def _joint_path(self, grids: several.Grids) -> JointPath:
        if len({len(values) for _, values in grids.values()} - {1}) > 1:
            raise InputError("The lists of strengths for a path must have one length.")
        points = list(zip(*np.broadcast_arrays(*(values for _, values in grids.values())), strict=True))
        fits = [self.solve(**several.keywords(grids, values)) for values in progress(points, "path")]
        return JointPath(self, tuple(fits))  # type: ignore[arg-type]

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
        require_memory(8 * len(values) * self.problem.data.p, f"A path of {len(values)} points")
        return ball, values * self.full_radius if name == "s" and self.full_radius else values

    def _certified(self, strength: Strength, start: Solution | None) -> Answer:
        answer = routes.solve(self.problem, strength, start=start)
        self.accept(answer, strength)
        assert answer is not None
        return answer
