"""Search for a problem on which a formula, or a claim about fits, is wrong."""

from __future__ import annotations

import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexreg import duals, inputs
from convexreg.errors import CertificationError, InputError, TooLargeError
from convexreg.inputs import EPS, Array
from convexreg.model import catalogue as methods
from convexreg.model.model import Model
from convexreg.parallel import spread
from convexreg.report import Report, Table
from convexreg.verify import cases
from convexreg.verify.cases import Case
from convexreg.verify.falsify.margin import is_optimal, is_proved_wrong


@dataclass(frozen=True, eq=False, repr=False)
class Counterexample(Report):
    """A problem on which the claim fails. `proved` says that exact arithmetic confirmed it.

    `error` is set, and nothing is proved, where the formula raised or gave no usable numbers.
    """

    X: Array
    y: Array
    value: float
    form: str
    claimed: Array | None
    correct: Array
    condition: str
    proved: bool = False
    error: str | None = None
    call: str = ""

    @property
    def snippet(self) -> str:
        """Code that sets up the problem and prints the right answer."""
        return f"import convexreg as cr\n{cases.snippet(Case(self.X, self.y, self.value), self.form)}\n{self.call}"

    def _parts(self) -> Iterator[str | Table]:
        yield self.condition + (" Confirmed in exact arithmetic." if self.proved else "")
        if self.claimed is not None:
            yield Table(
                ("coefficient", "claimed", "correct"),
                list(zip(range(len(self.correct)), self.claimed, self.correct, strict=True)),
            )
        yield self.snippet


@dataclass(frozen=True, eq=False, repr=False)
class Falsification(Report):
    """The outcome of a search. `regimes` counts the trials of each kind that passed `assume`."""

    counterexample: Counterexample | None
    trials: int
    rejected: int
    regimes: dict[str, int]

    @property
    def refuted(self) -> bool:
        return self.counterexample is not None

    def _parts(self) -> Iterator[str | Table]:
        if self.counterexample:
            yield (
                "The formula gave no answer here." if self.counterexample.error else f"Refuted, at trial {self.trials}."
            )
            yield from self.counterexample._parts()
            return
        yield f"The claim is not refuted in {self.trials} trials. A search is no proof."
        if self.trials < 0.05 * self.rejected:
            yield f"assume rejected nearly everything ({self.rejected} problems), so little else was tried."
        yield Table(("regime", "trials"), sorted(self.regimes.items()))


@dataclass(frozen=True)
class Search:
    """`judge(model, case)` gives a failure's kind, "wrong" or "error", or None for a pass."""

    judge: Callable[[Model, Case], str | None]
    method: Callable[..., Model]
    form: str
    design: str
    assume: Callable[[Array, Array, float], Any] | None
    seed: int

    def model(self, X: Array, y: Array) -> Model:
        if len(inspect.signature(self.method).parameters) == 1:  # a bare penalty
            return Model(X, y, self.method, intercept=False)
        return self.method(X, y, intercept=False)

    def outcomes(self, X: Array, y: Array, rng: np.random.Generator) -> Iterator[tuple[str, Case, str | None]]:
        """Each regime of one design, and how it went. "rejected" is outside the hypotheses."""
        model = self.model(X, y)
        if not y.any():  # nothing would set a scale for the formula's own rounding
            return
        for regime, value in [("a whole path", 0.0)] if self.form == "path" else cases.regimes(model, self.form, rng):
            case = Case(X, y, value)
            yield regime, case, self.judge(model, case) if self.allows(case) else "rejected"

    def allows(self, case: Case) -> bool:
        return self.assume is None or bool(self.assume(case.X.copy(), case.y.copy(), case.value))

    def visit(self, index: int) -> tuple[str, list[tuple[str, Case, str | None]] | Exception]:
        rng, flavour = (np.random.default_rng([self.seed, index]), cases.FLAVOURS[index % len(cases.FLAVOURS)])
        X, y = cases.draw(self.design, rng, (2, 3, 1, 4, 2, 5, 3, 6, 4, 8)[index % 10], flavour)
        try:
            return flavour, list(self.outcomes(X, y, rng)) if cases.is_of(self.design, X) else []
        except InputError as error:  # a penalty may be written for one number of columns
            return flavour, error

    def fails(self, kind: str, case: Case) -> bool:
        try:
            return (
                cases.is_of(self.design, case.X)
                and bool(case.y.any())
                and self.allows(case)
                and self.judge(self.model(case.X, case.y), case) == kind
            )
        except (InputError, CertificationError):
            return False

    def smallest(self, kind: str, case: Case, budget: int) -> Case:
        """Look among small whole numbers with fewer columns first, then round what is left."""
        rng = np.random.default_rng(self.seed)
        for p in np.repeat(np.arange(1, min(case.X.shape[1], 5) + 1), budget // 30):
            X, y = cases.draw_round(self.design, rng, int(p))
            try:
                found = (
                    [c for _, c, outcome in self.outcomes(X, y, rng) if outcome == kind]
                    if cases.is_of(self.design, X)
                    else []
                )
            except (InputError, CertificationError):
                continue
            if found:
                case = found[0]
                break
        return cases.shrink(case, lambda trial: self.fails(kind, trial), budget)

    def run(self, trials: int, n_jobs: int | None, describe: Callable[[Model, Case], Counterexample]) -> Falsification:
        if self.design not in cases.DESIGNS:
            raise InputError(f"design must be one of {', '.join(cases.DESIGNS)}; it is {self.design!r}.")
        tally: Counter[str] = Counter()
        found: dict[str, Case] = {}
        done, rejected, refusal = 0, 0, None
        for flavour, outcomes in spread(
            self.visit, range(3 * int(inputs.scalar(trials, "trials", 1, 1e12)) + 70), n_jobs, "designs"
        ):
            if isinstance(outcomes, Exception):
                refusal = outcomes
                continue
            for regime, case, outcome in outcomes:
                if outcome == "rejected":
                    rejected += 1
                elif done < trials and "wrong" not in found:
                    done += 1
                    tally.update([regime, flavour])
                    found = {outcome: case} | found if outcome else found
            if done >= trials or "wrong" in found:
                break
        if refusal and not done + rejected:
            raise refusal
        if not found:
            return Falsification(None, done, rejected, dict(tally))
        kind = "wrong" if "wrong" in found else "error"
        quick = self.model(*found[kind][:2]).problem.as_ridge
        case = self.smallest(kind, found[kind], 1500 if quick else 240)
        return Falsification(describe(self.model(case.X, case.y), case), done, rejected, dict(tally))

    def strength(self, model: Model, case: Case) -> dict[str, Any]:
        return {} if model.penalty is None else {self.form: case.value}

    def call(self, model: Model, then: str) -> str:
        name = getattr(self.method, "__name__", "")
        if methods.CATALOGUE.get(name) is self.method:
            return f"print(cr.{name}(X, y, intercept=False).{then})"
        name = name if name.isidentifier() else "method"
        made = f"cr.Model(X, y, {name}" if model.penalty is self.method else f"{name}(X, y"
        return f"print({made}, intercept=False).{then})"


def _form(form: str) -> str:
    if form not in ("t", "lam"):
        raise InputError(f'form must be "t" or "lam"; it is {form!r}.')
    return form


def answer_of(formula: Callable[..., Any], case: Case) -> Array | str:
    """The formula's coefficients, or what went wrong in their place."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            coef = np.ravel(np.array(formula(case.X.copy(), case.y.copy(), case.value), dtype=float))
    except Exception as error:
        return f"It raised an exception, {type(error).__name__}: {error}"
    if len(coef) != case.X.shape[1]:
        return f"It returned {len(coef)} numbers for {case.X.shape[1]} columns."
    return coef if np.isfinite(coef).all() else f"It returned NaN or infinity: {coef}."


def margin_for(X: Array) -> float:
    """1e-9, or more where the normal equations lose more than that to rounding."""
    values = np.linalg.svd(X, compute_uv=False)
    return 1e-9 + 100 * EPS * (values[0] / values[values > 1e-13 * values[0]][-1]) ** 2 if X.any() else 1e-9


def falsify(
    formula: Callable[[Array, Array, float], Any],
    method: Callable[..., Any] = methods.lasso,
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

    try:
        names = list(inspect.signature(formula).bind(0, 0, 0).arguments)
    except TypeError as error:
        raise InputError(f"The formula must take (X, y, {form}): {error}.") from None
    hint = ' If its last argument is lam, pass form="lam".' * (form == "t" and names[-1].startswith("lam"))

    def judge(model: Model, case: Case) -> str | None:
        coef = answer_of(formula, case)
        if isinstance(coef, str):
            return "error"
        return None if is_optimal(model, coef, search.strength(model, case), margin_for(case.X)) else "wrong"

    def describe(model: Model, case: Case) -> Counterexample:
        strength, coef = search.strength(model, case), answer_of(formula, case)
        fit, call = (model.solve(**strength), search.call(model, f"solve({f'{form}={form}' if strength else ''})"))
        if isinstance(coef, str):
            return Counterexample(*case, form, None, fit.coef, coef, error=coef, call=call)
        try:
            proved = is_proved_wrong(fit, coef, margin_for(case.X))
        except TooLargeError:
            proved = False
        return Counterexample(
            *case, form, coef, fit.coef, duals.kkt(model, coef, **strength).reason + hint, proved, call=call
        )

    search = Search(judge, method, _form(form), design, assume, seed)
    return search.run(trials, n_jobs, describe)


def falsify_claim(
    claim: Callable[[Any], Any],
    method: Callable[..., Any] = methods.lasso,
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

    def outcome(model: Model, case: Case) -> tuple[Any, bool | str]:
        subject = model.path() if on == "path" else model.solve(**search.strength(model, case))
        try:
            return subject, bool(claim(subject))
        except Exception as error:
            return subject, f"It raised an exception, {type(error).__name__}: {error}"

    def judge(model: Model, case: Case) -> str | None:
        holds = outcome(model, case)[1]
        return "error" if isinstance(holds, str) else None if holds else "wrong"

    def describe(model: Model, case: Case) -> Counterexample:
        subject, holds = outcome(model, case)
        error = holds if isinstance(holds, str) else None
        then = "path()" if on == "path" else f"solve({f'{form}={form}' if model.penalty else ''})"
        correct = subject.coefs if on == "path" else subject.coef
        return Counterexample(
            *case,
            form,
            None,
            correct,
            error or f"The claim is false for this {on}.",
            False,
            error,
            search.call(model, then),
        )

    search = Search(judge, method, "path" if on == "path" else _form(form), design, assume, seed)
    return search.run(trials, n_jobs, describe)
