"""A verdict on each checkable claim of the two papers, computed afresh at every run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from convexreg.papers import wpi, xia
from convexreg.papers.claims import Claim
from convexreg.parallel import spread
from convexreg.report import Report, Table

PAPERS = {"The WPI report": wpi.CLAIMS, "Xia (2015)": xia.CLAIMS}


class Verdict(NamedTuple):
    paper: str
    where: str
    claim: str
    verdict: str  # "not refuted", "true only under a condition" or "false"
    evidence: str
    amended: str | None = None
    amended_evidence: str | None = None


def judge(paper: str, claim: Claim) -> Verdict:
    stated = claim.test()
    if stated.holds:
        return Verdict(paper, claim.where, claim.text, "not refuted", stated.words)
    if amendment := claim.condition or claim.correction:
        text, test = amendment
        amended = test()
        if amended.holds:
            verdict = "true only under a condition" if claim.condition else "false"
            return Verdict(paper, claim.where, claim.text, verdict, stated.words, text, amended.words)
    return Verdict(paper, claim.where, claim.text, "false", stated.words)


@dataclass(frozen=True, repr=False)
class Verdicts(Report):
    verdicts: tuple[Verdict, ...]

    def _parts(self) -> Iterator[str | Table]:
        for paper in PAPERS:
            yield f"## {paper}"
            yield from (_section(verdict) for verdict in self.verdicts if verdict.paper == paper)


def _section(verdict: Verdict) -> str:
    lines = [f"### {verdict.where}: {verdict.verdict}", "", f"- Claim: {verdict.claim}"]
    lines.append(f"- Evidence: {verdict.evidence}")
    if verdict.amended:
        kind = "Corrected" if verdict.verdict == "false" else "Condition"
        lines += [f"- {kind}: {verdict.amended}", f"- Evidence for that: {verdict.amended_evidence}"]
    return "\n".join(lines)


def verdicts() -> Verdicts:
    claims = [(paper, claim) for paper, listed in PAPERS.items() for claim in listed]
    return Verdicts(tuple(spread(lambda entry: judge(*entry), claims, 1, "claims")))
