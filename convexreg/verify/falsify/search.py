"""Search for a problem on which a formula, or a claim about fits, is wrong."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convexreg import inputs
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model import catalogue
from convexreg.model.model import Model
from convexreg.parallel import spread
from convexreg.verify import cases
from convexreg.verify.cases import Case, Regime
from convexreg.verify.falsify.margin import margin_for
from convexreg.verify.falsify.results import Falsification
from convexreg.verify.falsify.statements import Claim, Formula, Outcome, Trial
from convexreg.verify.shrinking import shrink

COLUMN_COUNTS = (2, 3, 1, 4, 2, 5, 3, 6, 4, 8)  # in turn, so that small problems come first and most often
DESIGNS_PER_TRIAL = 3  # the search gives up after this many, since `assume` may reject them all
SHRINK_BUDGET = 1500  # trials, for the lasso's family
SLOW_SHRINK_BUDGET = 240  # for other methods, whose trials each need a cone solve
BUDGET_PER_ROUND_DESIGN = 30  # a design takes several trials, and several widths share the budget
MOST_ROUND_COLUMNS = 5


class Result(NamedTuple):
    regime: str
    case: Case
    outcome: Outcome


class Visit(NamedTuple):
    """The trials on one design, or the `refusal` of a penalty that is written for another number of columns."""

    flavour: str
    results: list[Result]
    refusal: InputError | None = None


@dataclass
class Tally:
    """The trials so far. It stops counting at `wanted`, or at the first wrong answer."""

    wanted: int
    trials: int = 0
    rejected: int = 0
    regimes: Counter[str] = field(default_factory=Counter)
    first: dict[Outcome, Case] = field(default_factory=dict)
    refusal: InputError | None = None

    @property
    def finished(self) -> bool:
        return self.trials >= self.wanted or Outcome.wrong in self.first

    def add(self, visit: Visit) -> None:
        self.refusal = visit.refusal or self.refusal
        for regime, case, outcome in visit.results:
            if outcome is Outcome.rejected:
                self.rejected += 1
            elif not self.finished:
                self.trials += 1
                self.regimes[regime] += 1
                self.regimes[visit.flavour] += 1
                self.first.setdefault(outcome, case)

    @property
    def failure(self) -> Outcome | None:
        """A wrong answer tells more than an exception does."""
        for outcome in (Outcome.wrong, Outcome.error):
            if outcome in self.first:
                return outcome
        return None


@dataclass(frozen=True)
class Search:
    """Puts `statement` to the test on problems of one design. `form` is "t", "lam" or "path"."""

    statement: Formula | Claim
    method: Callable[..., Model]
    form: str
    design: str
    assume: Callable[[Array, Array, float], Any] | None
    seed: int

    def run(self, trials: int, n_jobs: int | None) -> Falsification:
        if self.design not in cases.DESIGNS:
            raise InputError(f"design must be one of {', '.join(cases.DESIGNS)}; it is {self.design!r}.")
        most_designs = DESIGNS_PER_TRIAL * int(inputs.scalar(trials, "trials", 1, 1e12))
        most_designs += len(COLUMN_COUNTS) * len(cases.FLAVOURS)  # each pairing of the two, at least

        tally = Tally(trials)
        for visit in spread(self.visit, range(most_designs), n_jobs, "designs"):
            tally.add(visit)
            if tally.finished:
                break
        if tally.refusal and tally.trials == tally.rejected == 0:
            raise tally.refusal

        counterexample = None
        if tally.failure is not None:
            trial = self.trial(self.smallest(tally.failure, tally.first[tally.failure]))
            counterexample = self.statement.counterexample(trial, self.code(trial.model))
        return Falsification(counterexample, tally.trials, tally.rejected, dict(tally.regimes))

    def visit(self, index: int) -> Visit:
        """Each design has its own seed, so the result does not depend on how they are shared out."""
        rng = np.random.default_rng([self.seed, index])
        flavour = cases.FLAVOURS[index % len(cases.FLAVOURS)]
        X, y = cases.draw(self.design, rng, COLUMN_COUNTS[index % len(COLUMN_COUNTS)], flavour)
        try:
            return Visit(flavour, self.results(X, y, rng))
        except InputError as refusal:
            return Visit(flavour, [], refusal)

    def results(self, X: Array, y: Array, rng: np.random.Generator) -> list[Result]:
        """Each regime of one design, and how it went."""
        if not self.is_usable(X, y):
            return []
        model, margin = self.model(X, y), margin_for(X)
        regimes = [Regime("a whole path", 0.0)] if self.form == "path" else cases.regimes(model, self.form, rng)
        results = []
        for name, value, multiplier in regimes:
            case = Case(X, y, value)
            outcome = Outcome.rejected
            if self.allows(case):
                outcome = self.statement.outcome(Trial(case, self.form, model, margin, multiplier))
            results.append(Result(name, case, outcome))
        return results

    def is_usable(self, X: Array, y: Array) -> bool:
        """With y = 0, nothing would set a scale for the formula's own rounding."""
        return cases.is_of(self.design, X) and bool(y.any())

    def allows(self, case: Case) -> bool:
        return self.assume is None or bool(self.assume(case.X.copy(), case.y.copy(), case.value))

    @cached_property
    def method_is_a_penalty(self) -> bool:
        return len(inspect.signature(self.method).parameters) == 1

    def model(self, X: Array, y: Array) -> Model:
        if self.method_is_a_penalty:
            return Model(X, y, self.method, intercept=False)
        return self.method(X, y, intercept=False)

    def trial(self, case: Case) -> Trial:
        return Trial(case, self.form, self.model(case.X, case.y), margin_for(case.X))

    def smallest(self, failure: Outcome, case: Case) -> Case:
        """Look among small whole numbers with fewer columns first, then round what is left."""

        def fails_alike(other: Case) -> bool:
            try:
                if not (self.is_usable(other.X, other.y) and self.allows(other)):
                    return False
                return self.statement.outcome(self.trial(other)) is failure
            except (InputError, CertificationError):
                return False

        budget = SHRINK_BUDGET if self.model(case.X, case.y).problem.as_ridge else SLOW_SHRINK_BUDGET
        start = self.round_failure(failure, case.X.shape[1], budget) or case
        return shrink(start, fails_alike, budget)

    def round_failure(self, failure: Outcome, most_columns: int, budget: int) -> Case | None:
        rng = np.random.default_rng(self.seed)
        widths = np.arange(1, min(most_columns, MOST_ROUND_COLUMNS) + 1)
        for p in np.repeat(widths, budget // BUDGET_PER_ROUND_DESIGN):
            X, y = cases.draw_round(self.design, rng, int(p))
            try:
                results = self.results(X, y, rng)
            except (InputError, CertificationError):
                continue
            for result in results:
                if result.outcome is failure:
                    return result.case
        return None

    def code(self, model: Model) -> str:
        """A line that prints the right answer."""
        if self.form == "path":
            call = "path()"
        elif model.penalty is None:
            call = "solve()"
        else:
            call = f"solve({self.form}={self.form})"
        return f"print({self.code_for_model()}.{call})"

    def code_for_model(self) -> str:
        name = getattr(self.method, "__name__", "")
        if catalogue.CATALOGUE.get(name) is self.method:
            return f"cr.{name}(X, y, intercept=False)"
        if not name.isidentifier():
            name = "method"
        if self.method_is_a_penalty:
            return f"cr.Model(X, y, {name}, intercept=False)"
        return f"{name}(X, y, intercept=False)"


def falsify(
    formula: Callable[[Array, Array, float], Any],
    method: Callable[..., Any] = catalogue.lasso,
    *,
    form: str = "t",
    design: str = "general",
    assume: Callable[[Array, Array, float], Any] | None = None,
    trials: int = 1000,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Falsification:
    """Look for (X, y, value) where formula(X, y, value) does not minimise method(X, y, intercept=False).

    `value` is t or lam, as `form` says. `design` is "orthonormal", "general" (full column rank),
    "wide" or "degenerate", and `assume(X, y, value)` keeps to a theorem's hypotheses. `method`
    may also be a bare penalty. Any optimal answer passes, to a margin of 1e-9 + 100 eps cond(X)^2.
    """
    statement = Formula.of(formula, form)
    cases.require_form(form)
    return Search(statement, method, form, design, assume, seed).run(trials, n_jobs)


def falsify_claim(
    claim: Callable[[Any], Any],
    method: Callable[..., Any] = catalogue.lasso,
    *,
    on: str = "fit",
    form: str = "t",
    design: str = "general",
    assume: Callable[[Array, Array, float], Any] | None = None,
    trials: int = 1000,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Falsification:
    """Look for a Fit, or with on="path" a Path, for which `claim` is false.

    The other arguments are those of `falsify`. The claim sees doubles, so give it a tolerance.
    """
    if on not in ("fit", "path"):
        raise InputError(f'on must be "fit" or "path"; it is {on!r}.')
    if on == "fit":
        cases.require_form(form)
    visited = "path" if on == "path" else form
    return Search(Claim(claim, on, form), method, visited, design, assume, seed).run(trials, n_jobs)
