"""What a search returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from convexreg.inputs import Array
from convexreg.report import Report, Table
from convexreg.verify import cases
from convexreg.verify.cases import Case

FEW_ACCEPTED = 0.05  # trials for each rejected problem: with fewer, the search has seen too little to be trusted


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
        data = cases.snippet(Case(self.X, self.y, self.value), self.form)
        return f"import convexreg as cr\n{data}\n{self.call}"

    def _parts(self) -> Iterator[str | Table]:
        yield self.condition + (" Confirmed in exact arithmetic." if self.proved else "")
        if self.claimed is not None:
            rows = zip(range(len(self.correct)), self.claimed, self.correct, strict=True)
            yield Table(("coefficient", "claimed", "correct"), list(rows))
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
            if self.counterexample.error:
                yield "The formula gave no answer here."
            else:
                yield f"Refuted, at trial {self.trials}."
            yield from self.counterexample._parts()
            return
        yield f"The claim is not refuted in {self.trials} trials. A search is no proof."
        if self.trials < FEW_ACCEPTED * self.rejected:
            yield f"assume rejected nearly everything ({self.rejected} problems), so little else was tried."
        yield Table(("regime", "trials"), sorted(self.regimes.items()))
