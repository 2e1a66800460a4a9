"""What a solver is given, the stages that change it, and the one way to try again more precisely."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.estimators.estimate import Estimate
from leastwise.moments.centring import with_centred_powers
from leastwise.moments.system import System
from leastwise.moments.tally import Summariser, Tally, tally
from leastwise.support.frozen import frozen

Solution = TypeVar("Solution")


@frozen
class Problem:
    """One response's design, with its moments, and its rows for any further pass."""

    design: Design
    tally: Tally
    rows: Rows

    @cached_property
    def system(self) -> System:
        assert self.tally.moments
        return System(self.design, self.tally.moments.select(self.design.layout))

    @cached_property
    def refined(self) -> "Problem | None":
        """The same with more precise moments, if there can be any. It takes a pass."""
        return None

    def sample(self) -> list[Block]:
        """Those of its rows that the first pass kept, if any."""
        return self.tally.sample.blocks() if self.tally.sample else []

    def finish(self, estimate: Estimate) -> Estimate:
        """From the estimate for this problem to that for the one that it was made from."""
        return estimate


class Transform(ABC):
    """Turns a problem into another, whose `finish` adds the transform's section to the estimate."""

    def check(self, spec: Spec) -> None:  # noqa: B027
        """Refuses what it cannot do, before any row is read."""

    def summaries(self, spec: Spec) -> Sequence[Summariser]:
        """What it needs from the first pass, besides the moments."""
        return ()

    @abstractmethod
    def __call__(self, problem: Problem) -> Problem: ...


def refine(
    problem: Problem, solve: Callable[[Problem], Solution], falls_short: Callable[[Solution], bool]
) -> tuple[Problem, Solution]:
    """Solves ever more precise versions of the problem, until one is good enough or none is left."""
    if problem.tally.is_rounded and problem.refined:
        problem = problem.refined
    while falls_short(solution := solve(problem)) and problem.refined:
        problem = problem.refined
    return problem, solution


@frozen
class FirstPass(Problem):
    """The problem as it was read."""

    gather: Callable[[Rows, bool], Tally]  # makes the pass again, precisely if asked
    is_precise: bool
    sibling: "FirstPass | None" = None  # that of the first response, which does the work that they all share

    @cached_property
    def system(self) -> System:
        assert self.tally.moments
        basis = self.sibling.system.basis if self.sibling else None
        return System(self.design, self.tally.moments.select(self.design.layout), basis)

    @cached_property
    def refined(self) -> Problem | None:
        if self.is_precise:
            return None
        if self.tally.is_rounded:
            return replace(self, tally=tally(self.rows, False))
        is_plain = not (self.tally.summaries or self.design.instruments)
        if is_plain and (system := with_centred_powers(self.system, self.rows)):
            return _Centred(self.design, Tally(self.tally.census, system.moments), self.rows, self)
        return self.precisely

    @cached_property
    def precisely(self) -> "FirstPass":
        sibling = self.sibling and self.sibling.precisely
        gathered = sibling.tally if sibling else self.gather(self.rows, True)
        return replace(self, tally=gathered, is_precise=True, sibling=sibling)


@frozen
class _Centred(Problem):
    """Its polynomials were summed about their centres, which is quicker than the precise route and mostly enough."""

    first: FirstPass

    @cached_property
    def refined(self) -> Problem:
        return self.first.precisely
