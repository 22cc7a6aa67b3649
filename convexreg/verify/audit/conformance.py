"""Run a solver through ordinary problems, and through the kinds that break solvers."""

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
from convexreg.model import catalogue as methods
from convexreg.model.model import Model
from convexreg.parallel import spread
from convexreg.report import Report, Table
from convexreg.verify import cases
from convexreg.verify.audit.audit import audit
from convexreg.verify.cases import Case

KINDS = (
    *("tall", "wide", "correlated", "column_scales", "constant_column", "duplicate_and_negated"),
    *("huge_column_means", "lam_at_lambda_max", "strongest_correlation_negative", "reenter_opposite_sign"),
    *(
        "near_collinear",
        "beyond_least_squares",
        "t_zero",
        "three_way_tie",
        "wide_tiny_lam",
        "y_scaled_1e-9",
        "zero_weights",
    ),
)
SHARES = {  # lam as a share of lambda_max
    **{"column_scales": 1e-9, "constant_column": 1e-4, "lam_at_lambda_max": 1.0, "t_zero": 3.0, "wide_tiny_lam": 1e-7},
    **{
        "beyond_least_squares": 0.0,
        "near_collinear": 1e-7,
        "strongest_correlation_negative": 0.005,
        "reenter_opposite_sign": 0.002,
    },
}


def _draw(kind: str, rng: np.random.Generator, intercept: bool) -> tuple[Array, Array, Array | None]:
    shapes = {
        "tall": (60, 8),
        "wide": (15, 40),
        "correlated": (40, 10),
        "wide_tiny_lam": (4, 7),
        "reenter_opposite_sign": (6, 3),
    }
    n, p = shapes.get(kind, (9, 5))
    X, w = rng.normal(size=(n, p)), None
    if kind in ("correlated", "reenter_opposite_sign"):
        X += 2 * rng.normal(size=(n, 1))
    elif kind == "duplicate_and_negated":
        X[:, -2], X[:, -1] = X[:, 0], -X[:, 0]
    elif kind == "near_collinear":
        X[:, -1] = X[:, 0] + 1e-5 * rng.normal(size=n)
    b = rng.uniform(1, 4, p) * rng.choice([-1, 1], p) * (np.arange(p) < 3)
    y = X @ (np.append(-9, np.abs(b[1:])) if kind == "strongest_correlation_negative" else b) + rng.normal(size=n)
    if kind == "column_scales":
        X *= np.geomspace(1e-8, 1e8, p)
    elif kind == "constant_column":
        X[:, -1] = 1e6 + 0.1
    elif kind == "huge_column_means":
        X += 1e8 * rng.uniform(-2, 2, p)
    elif kind == "y_scaled_1e-9":
        y *= 1e-9
    elif kind == "zero_weights":
        w = np.append([0, 0], rng.choice([0.5, 1, 2, 4], n - 2))
        y[:2] = 1e9, -1e8
    elif kind == "three_way_tie":  # y is a contrast of two rows, on which three columns differ alike
        X, y = rng.integers(-2, 3, (n, p)).astype(float), np.append([4.0, -4.0], np.zeros(n - 2))
        X[1] = X[0] + np.append(2 * rng.choice([-1, 1], 3), rng.integers(-1, 2, p - 3))
    elif kind == "reenter_opposite_sign":
        signs = np.sign(methods.lasso(X, y, intercept=intercept).path().coefs)
        if not (np.ptp(signs, axis=0) == 2).any():
            return _draw(kind, rng, intercept)
    return X, y, w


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
        lines = self.kinds.values()
        yield f"{sum(k.passed for k in lines)} of {sum(k.trials for k in lines)} answers are optimal to {self.tol:g}."
        rows = [
            (kind, f"{k.passed}/{k.trials}", k.raised, f"{k.worst:.0e}" if k.raised < k.trials else "")
            for kind, k in self.kinds.items()
        ]
        yield Table(("kind", "passed", "raised", "worst violation"), rows)
        yield from (f"{failure.kind}: {failure.problem}\n{failure.reproducer}" for failure in self.failures)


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

    def model(self, X: Array, y: Array, w: Array | None) -> Model:
        return self.method(X, y, intercept=self.intercept, **({} if w is None else {"weights": w}))

    def arguments(self, model: Model, value: float) -> tuple[float, dict[str, Any]]:
        """The strength in the solver's convention, and the mix where that depends on the data."""
        extra = {} if model.weights is None else {"weights": model.weights.copy()}
        if self.convention is None:
            return value, extra
        params = conventions.from_model(self.convention, model, value)
        strength = params.pop(conventions.parameters(self.convention)[0])
        return strength, extra | {
            name: v for name, v in params.items() if name in ("l1_ratio", "L1_wt", "alpha") and 0 < v < 1
        }

    def attempt(self, case: Case, w: Array | None) -> tuple[float, Callable[[], str]]:
        """The violation (NaN if there was no answer to judge), and a way to put it in words."""
        model = self.model(case.X, case.y, w)
        value, extra = self.arguments(model, case.value)
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                answer = self.solver(case.X.copy(), case.y.copy(), value, **extra)
            coef, intercept = answer if isinstance(answer, tuple) and self.intercept else (answer, None)
            coef = inputs.vector(np.ravel(coef), "The solver's coef", case.X.shape[1])
            intercept = (
                None if intercept is None else inputs.vector(np.ravel(intercept), "The solver's intercept", 1)[0]
            )
        except Exception as error:
            words = f"{type(error).__name__}: {error}"
            return math.nan, lambda: words
        report = audit(model, coef, intercept=intercept, tol=self.tol, **{self.form: case.value})
        return (
            report.violation if report.optimal or report.violation > self.tol else math.inf,
            lambda: report.explanation,
        )

    def strength(self, kind: str, model: Model, rng: np.random.Generator) -> float:
        share, top = SHARES.get(kind, 10 ** -rng.uniform(0.3, 2)), model.lambda_max
        lam = share * (top if 0 < top < math.inf else float(np.median(model.problem.data.norms)) ** 2)
        if self.form == "lam":
            return lam
        return model.floor.t if kind == "t_zero" else model.solve(lam=lam).t * (100 if share == 0 else 1)

    def run(self, kind: str) -> tuple[Line, Failure | None]:
        rng, scores, failed = np.random.default_rng([self.seed, KINDS.index(kind)]), [], None
        for _ in range(self.trials):
            X, y, w = _draw(kind, rng, self.intercept)
            if w is not None and "weights" not in inspect.signature(self.solver).parameters:
                X, y, w = X * np.sqrt(w)[:, None], y * np.sqrt(w), None  # rows of zeros, at least
            case = Case(X, y, self.strength(kind, self.model(X, y, w), rng))
            scores.append(self.attempt(case, w)[0])
            failed = failed or (None if scores[-1] <= self.tol else (case, w, math.isnan(scores[-1])))
        worst = max((s for s in scores if not math.isnan(s)), default=math.nan)
        line = Line(sum(s <= self.tol for s in scores), int(np.isnan(scores).sum()), self.trials, worst)
        return line, failed and self.reproducer(kind, *failed)

    def reproducer(self, kind: str, case: Case, w: Array | None, raised: bool) -> Failure:
        def fails(trial: Case) -> bool:
            if (trial.value == 0) != (case.value == 0) or len(trial.y) < 2:
                return False
            try:
                score = self.attempt(trial, w)[0]
            except (InputError, CertificationError):
                return False
            return math.isnan(score) if raised else score > self.tol

        case = cases.shrink(case, fails, 100 * self.shrink)
        value, extra = self.arguments(self.model(case.X, case.y, w), case.value)
        more = "".join(f", {name}={f'np.array({v.tolist()})' if np.ndim(v) else float(v)}" for name, v in extra.items())
        code = f"{cases.snippet(case._replace(value=float(value)), 'value')}\nsolver(X, y, value{more})"
        return Failure(kind, self.attempt(case, w)[1](), code)


def check_solver(
    solver: Callable[..., Any],
    method: Callable[..., Model] = methods.lasso,
    *,
    convention: str | None = None,
    form: str = "lam",
    intercept: bool = False,
    tol: float = 1e-4,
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
    if form not in ("lam", "t"):
        raise InputError(f'form must be "t" or "lam"; it is {form!r}.')
    if convention is not None and form == "t":
        raise InputError('A convention translates lam, so it does not go with form="t".')
    intercept, shrink = inputs.flag(intercept, "intercept"), inputs.flag(shrink, "shrink")
    suite = Suite(
        solver, method, convention, form, intercept, tol, int(inputs.scalar(trials, "trials", 1, 1e9)), seed, shrink
    )
    lines, failures = zip(*spread(suite.run, KINDS, n_jobs, "kinds"), strict=True)
    return Scorecard(dict(zip(KINDS, lines, strict=True)), tuple(f for f in failures if f), tol)
