"""What a result needs of the model that it came from."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

from convexreg.problem.problem import Problem


class Source(Protocol):
    problem: Problem

    @property
    def full_radius(self) -> float | None: ...

    def solve(self, *, lam: Any = None, t: Any = None, s: Any = None) -> Any: ...

    def path(self) -> Any: ...


M = TypeVar("M", bound=Source)
