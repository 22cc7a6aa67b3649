"""The two things that a search can test: a formula for the coefficients, and a claim about fits."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from convexreg import duals
from convexreg.errors import InputError, TooLargeError
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.problem.solution import Strength
from convexreg.verify.cases import Case
from convexreg.verify.falsify.margin import is_optimal
from convexreg.verify.falsify.results import Counterexample


class Outcome(Enum):
    passed = auto()
    wrong = auto()
    error = auto()  # an exception, or no usable numbers
    rejected = auto()  # outside the theorem's hypotheses


class Trial(NamedTuple):
    """One case, with what all the cases on its design share."""

    case: Case
    form: str
    model: Model
    margin: float
    multiplier: float | None = None  # the ball's, if it is already known

    @property
    def keywords(self) -> dict[str, Any]:
        """The strength, as `solve` takes it."""
        return {} if self.model.penalty is None else {self.form: self.case.value}

    @property
    def strength(self) -> Strength:
        return self.model.strength(**self.keywords)


def _in_words(error: Exception) -> str:
    return f"It raised an exception, {type(error).__name__}: {error}"


class Formula(NamedTuple):
    """function(X, y, value) is said to be optimal. `hint` is added to the report of a failure."""

    function: Callable[[Array, Array, float], Any]
    hint: str = ""

    @staticmethod
    def of(function: Callable[[Array, Array, float], Any], form: str) -> Formula:
        try:
            names = list(inspect.signature(function).bind(0, 0, 0).arguments)
        except TypeError as error:
            raise InputError(f"The formula must take (X, y, {form}): {error}.") from None
        if form == "t" and names[-1].startswith("lam"):
            return Formula(function, ' If its last argument is lam, pass form="lam".')
        return Formula(function)

    def answer(self, case: Case) -> Array | str:
        """The formula's coefficients, or what went wrong in their place."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                returned = self.function(case.X.copy(), case.y.copy(), case.value)
                coef = np.array(returned, dtype=float).ravel()
        except Exception as error:
            return _in_words(error)
        if len(coef) != case.X.shape[1]:
            return f"It returned {len(coef)} numbers for {case.X.shape[1]} columns."
        if not np.isfinite(coef).all():
            return f"It returned NaN or infinity: {coef}."
        return coef

    def outcome(self, trial: Trial) -> Outcome:
        coef = self.answer(trial.case)
        if isinstance(coef, str):
            return Outcome.error
        if is_optimal(trial.model, coef, trial.strength, trial.margin, trial.multiplier):
            return Outcome.passed
        return Outcome.wrong

    def counterexample(self, trial: Trial, call: str) -> Counterexample:
        from convexreg.verify.falsify.proof import is_proved_wrong  # loads flint, which few users need

        coef = self.answer(trial.case)
        best = trial.model.at(trial.strength)
        if isinstance(coef, str):
            return Counterexample(*trial.case, trial.form, None, best.coef, coef, error=coef, call=call)
        try:
            proved = is_proved_wrong(best, coef, trial.margin)
        except TooLargeError:
            proved = False
        condition = duals.kkt(trial.model, coef, **trial.keywords).reason + self.hint
        return Counterexample(*trial.case, trial.form, coef, best.coef, condition, proved, call=call)


class Claim(NamedTuple):
    """function(fit), or with on="path" function(path), is said to be true."""

    function: Callable[[Any], Any]
    on: str
    form: str

    def subject(self, trial: Trial) -> Any:
        return trial.model.path() if self.on == "path" else trial.model.at(trial.strength)

    def holds(self, subject: Any) -> bool | str:
        """Whether it is true, or what went wrong in place of an answer."""
        try:
            return bool(self.function(subject))
        except Exception as error:
            return _in_words(error)

    def outcome(self, trial: Trial) -> Outcome:
        holds = self.holds(self.subject(trial))
        if isinstance(holds, str):
            return Outcome.error
        return Outcome.passed if holds else Outcome.wrong

    def counterexample(self, trial: Trial, call: str) -> Counterexample:
        subject = self.subject(trial)
        holds = self.holds(subject)
        error = holds if isinstance(holds, str) else None
        condition = error or f"The claim is false for this {self.on}."
        correct = subject.coefs if self.on == "path" else subject.coef
        return Counterexample(*trial.case, self.form, None, correct, condition, error=error, call=call)
