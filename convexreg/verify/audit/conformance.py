"""Run a solver through every kind of problem, and score its answers."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convexreg import conventions, inputs
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model import catalogue
from convexreg.model.model import Model
from convexreg.parallel import spread
from convexreg.report import Report, Table
from convexreg.verify import cases
from convexreg.verify.audit.audit import DEFAULT_TOL, Audit, audit
from convexreg.verify.audit.kinds import KINDS
from convexreg.verify.cases import Case
from convexreg.verify.shrinking import shrink

MIXING_PARAMETERS = ("l1_ratio", "L1_wt", "alpha")  # scikit-learn's, statsmodels' and glmnet's
SHRINK_BUDGET = 100  # calls of the solver, for each reproducer
SLACK_BALL = 100  # times the radius of the unpenalised fit


class Failure(NamedTuple):
    kind: str
    problem: str  # what went wrong, on the reproducer
    reproducer: str


class Line(NamedTuple):
    passed: int
    raised: int
    trials: int
    worst: float  # the largest KKT violation, on the audit's scale


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard(Report):
    """`kinds` scores each kind of problem; `failures` has a small reproducer for each that failed."""

    kinds: dict[str, Line]
    failures: tuple[Failure, ...]
    tol: float

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def _parts(self) -> Iterator[str | Table]:
        passed = sum(line.passed for line in self.kinds.values())
        trials = sum(line.trials for line in self.kinds.values())
        yield f"{passed} of {trials} answers are optimal to {self.tol:g}."
        rows = []
        for kind, line in self.kinds.items():
            worst = f"{line.worst:.0e}" if line.raised < line.trials else ""
            rows.append((kind, f"{line.passed}/{line.trials}", line.raised, worst))
        yield Table(("kind", "passed", "raised", "worst violation"), rows)
        for failure in self.failures:
            yield f"{failure.kind}: {failure.problem}\n{failure.reproducer}"


class Attempt(NamedTuple):
    """One call of the solver: the audit of its answer, or else the `error` that it raised."""

    case: Case
    weights: Array | None
    report: Audit | None
    error: str = ""

    @property
    def raised(self) -> bool:
        return self.report is None

    @property
    def passed(self) -> bool:
        return self.report is not None and self.report.optimal

    @property
    def violation(self) -> float:
        if self.report is None:
            return math.nan
        if self.report.optimal or self.report.violation > self.report.tol:
            return self.report.violation
        return math.inf  # a wrong intercept has no size on this scale

    @property
    def explanation(self) -> str:
        return self.error if self.report is None else self.report.explanation


@dataclass(frozen=True)
class Suite:
    solver: Callable[..., Any]
    method: Callable[..., Model]
    convention: str | None
    form: str
    intercept: bool
    tol: float
    trials: int
    seed: int
    shrink: bool

    def run(self, kind: str) -> tuple[Line, Failure | None]:
        rng = np.random.default_rng([self.seed, list(KINDS).index(kind)])
        passed, violations, first_failure = 0, [], None
        for _ in range(self.trials):
            attempt = self.attempt(*self.draw(kind, rng))
            if not attempt.raised:
                violations.append(attempt.violation)
            if attempt.passed:
                passed += 1
            elif first_failure is None:
                first_failure = attempt

        line = Line(passed, self.trials - len(violations), self.trials, max(violations, default=math.nan))
        if first_failure is None:
            return line, None
        smallest = self.smallest(first_failure)
        return line, Failure(kind, smallest.explanation, self.reproducer(smallest))

    def draw(self, kind: str, rng: np.random.Generator) -> tuple[Case, Array | None]:
        X, y, weights = KINDS[kind].draw(rng, self.intercept)
        if weights is not None and "weights" not in inspect.signature(self.solver).parameters:
            roots = np.sqrt(weights)  # the solver meets rows of zeros, at least
            X, y, weights = X * roots[:, None], y * roots, None
        return Case(X, y, self.strength(kind, self.model(X, y, weights), rng)), weights

    def model(self, X: Array, y: Array, weights: Array | None) -> Model:
        if weights is None:
            return self.method(X, y, intercept=self.intercept)
        return self.method(X, y, intercept=self.intercept, weights=weights)

    def strength(self, kind: str, model: Model, rng: np.random.Generator) -> float:
        random_share = 10 ** -rng.uniform(0.3, 2)
        share = KINDS[kind].lam_share
        if share is None:
            share = random_share
        strong_lam = model.lambda_max
        if not 0 < strong_lam < math.inf:  # as for ridge, which halves a coefficient at |x_j|^2
            strong_lam = float(np.median(model.problem.data.norms)) ** 2

        lam = share * strong_lam
        if self.form == "lam":
            return lam
        if kind == "t_zero":
            return model.most_penalised.t
        radius = model.solve(lam=lam).t
        return SLACK_BALL * radius if share == 0 else radius

    def arguments(self, model: Model, value: float) -> tuple[float, dict[str, Any]]:
        """The strength in the solver's convention, and the mix where that depends on the data."""
        keywords = {} if model.weights is None else {"weights": model.weights.copy()}
        if self.convention is None:
            return value, keywords
        params = conventions.from_model(self.convention, model, value)
        strength = params.pop(conventions.parameters(self.convention)[0])
        for name in MIXING_PARAMETERS:
            if 0 < params.get(name, 0) < 1:
                keywords[name] = params[name]
        return strength, keywords

    def attempt(self, case: Case, weights: Array | None) -> Attempt:
        model = self.model(case.X, case.y, weights)
        value, keywords = self.arguments(model, case.value)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                answer = self.solver(case.X.copy(), case.y.copy(), value, **keywords)
            coef, intercept = self.read(answer, case.X.shape[1])
        except Exception as error:
            return Attempt(case, weights, None, f"{type(error).__name__}: {error}")
        report = audit(model, coef, intercept=intercept, tol=self.tol, **{self.form: case.value})
        return Attempt(case, weights, report)

    def read(self, answer: Any, p: int) -> tuple[Array, float | None]:
        """(coef, intercept) from whatever the solver returned."""
        coef, intercept = answer if isinstance(answer, tuple) and self.intercept else (answer, None)
        coef = inputs.vector(np.ravel(coef), "The solver's coef", p)
        if intercept is None:
            return coef, None
        return coef, inputs.vector(np.ravel(intercept), "The solver's intercept", 1)[0]

    def smallest(self, failure: Attempt) -> Attempt:
        """A simpler problem on which the solver fails in the same way."""

        def fails_alike(case: Case) -> bool:
            if (case.value == 0) != (failure.case.value == 0) or len(case.y) < 2:
                return False
            try:
                attempt = self.attempt(case, failure.weights)
            except (InputError, CertificationError):
                return False
            return not attempt.passed and attempt.raised == failure.raised

        if not self.shrink:
            return failure
        return self.attempt(shrink(failure.case, fails_alike, SHRINK_BUDGET), failure.weights)

    def reproducer(self, failure: Attempt) -> str:
        X, y, value = failure.case
        value, keywords = self.arguments(self.model(X, y, failure.weights), value)
        arguments = ["X", "y", "value", *(f"{name}={_as_code(given)}" for name, given in keywords.items())]
        return f"{cases.snippet(Case(X, y, float(value)), 'value')}\nsolver({', '.join(arguments)})"


def _as_code(value: Any) -> str:
    return f"np.array({value.tolist()})" if np.ndim(value) else str(float(value))


def check_solver(
    solver: Callable[..., Any],
    method: Callable[..., Model] = catalogue.lasso,
    *,
    convention: str | None = None,
    form: str = "lam",
    intercept: bool = False,
    tol: float = DEFAULT_TOL,
    trials: int = 5,
    seed: int = 0,
    shrink: bool = True,
    n_jobs: int | None = None,
) -> Scorecard:
    """Audit solver(X, y, value) -> coef on `trials` fresh problems of each kind.

    `value` is the strength in `convention`, or our lam or t without one; an elastic net's mix comes
    as a keyword. With `intercept`, return (coef, intercept). A solver with a `weights` argument is
    given row weights. A solver that raises is scored, and the run goes on.
    """
    cases.require_form(form)
    if convention is not None and form == "t":
        raise InputError('A convention translates lam, so it does not go with form="t".')
    intercept = inputs.flag(intercept, "intercept")
    shrink = inputs.flag(shrink, "shrink")
    trials = int(inputs.scalar(trials, "trials", 1, 1e9))

    suite = Suite(solver, method, convention, form, intercept, tol, trials, seed, shrink)
    lines, failures = zip(*spread(suite.run, list(KINDS), n_jobs, "kinds"), strict=True)
    return Scorecard(dict(zip(KINDS, lines, strict=True)), tuple(filter(None, failures)), tol)
