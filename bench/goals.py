"""The ratios by which fusee aims to beat its rivals. A ratio is the rival's figure over ours: above 1, we win."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.program import Kind, Program
from bench.results import Entry, Record
from bench.text import factor

Measure = Callable[[Entry, Entry], float | None]
"""Maps the rival's entry and ours to a figure, if both have what it is made of."""


def speeds(rival: Entry, ours: Entry) -> list[float]:
    """Times are compared within a round, where both met the same load on the machine."""
    return [theirs / mine for theirs, mine in zip(rival.times, ours.times, strict=True)]


def speed(rival: Entry, ours: Entry) -> float | None:
    return statistics.median(speeds(rival, ours)) if ours.times else None


def extra_microseconds(rival: Entry, ours: Entry) -> float:
    return 1e6 * statistics.median(mine - theirs for theirs, mine in zip(rival.times, ours.times, strict=True))


def extra_milliseconds_to_start(rival: Entry, ours: Entry) -> float:
    assert rival.first_results is not None
    assert ours.first_results is not None
    return 1e3 * (ours.first_results + (ours.start_up or 0) - rival.first_results)


def first_results(rival: Entry, ours: Entry) -> float | None:
    return rival.first_results / ours.first_results if rival.first_results and ours.first_results else None


def peak_memory(rival: Entry, ours: Entry) -> float | None:
    return rival.peak_bytes / ours.peak_bytes if rival.peak_bytes and ours.peak_bytes else None


@dataclass(frozen=True)
class Score:
    program: str
    held_out: bool
    figure: float


@dataclass(frozen=True)
class Goal:
    subject: str
    kinds: Sequence[Kind]
    rival: str
    target: float | None = None
    """For the geometric mean. Without one, the result is only shown."""
    ours: str = "fusee"
    measure: Measure = speed
    holds_for_each: bool = False
    """Whether the target is for the worst program instead."""
    stand_in: str | None = None
    """The rival on a program that the first one cannot run."""
    only: Program | None = None
    """The one program of the kinds that the goal is about."""

    @property
    def title(self) -> str:
        return f"{self.subject} vs {self.rival}"

    def own(self, records: Sequence[Record]) -> list[Record]:
        own = [record for record in records if any(kind.name == record.newest.kind for kind in self.kinds)]
        return [record for record in own if not self.only or record.newest.program == self.only.name]

    def scores(self, records: Sequence[Record]) -> list[Score]:
        """A program on which either runner failed has no score."""
        return [
            Score(record.title, record.newest.held_out, figure)
            for record in self.own(records)
            if (figure := self._figure(record)) is not None
        ]

    def result(self, scores: Sequence[Score]) -> float:
        ratios = [score.figure for score in scores]
        return min(ratios) if self.holds_for_each else statistics.geometric_mean(ratios)

    def is_reached(self, result: float) -> bool:
        return self.target is None or result >= self.target

    def describe(self, result: float) -> str:
        return factor(result)

    def describe_target(self) -> str:
        return f"{self.target:g}x" if self.target else ""

    def programs(self) -> int:
        return 1 if self.only else sum(len(kind.programs) for kind in self.kinds)

    def verdict(self, records: Sequence[Record]) -> str:
        """Our failure on any program misses the goal. A rival's failure leaves that program out."""
        if self.target is None:
            return ""
        scores, own = self.scores(records), self.own(records)
        if any(record.failed(self.ours) for record in own) or not self.is_reached(self.result(scores)):
            return "no"
        left_out = sum(record.failed(self.rival_on(record)) for record in own)
        return "yes" if len(scores) + left_out == self.programs() else "so far"

    def rival_on(self, record: Record) -> str:
        return self.stand_in if self.stand_in and record.failed(self.rival) else self.rival

    def _figure(self, record: Record) -> float | None:
        rival = self.rival_on(record)
        # The newest race may lack the figure, as it does the first results when it ran with a kept cache.
        for race in reversed(record.races):
            if not race.ran(rival, self.ours):
                continue
            if race.failures.keys() & {rival, self.ours}:
                return None
            if (figure := self.measure(race.entries[rival], race.entries[self.ours])) is not None:
                return figure
        return None


@dataclass(frozen=True)
class Surcharge(Goal):
    """Its target is the most time that we may take beyond the rival's, on any program."""

    measure: Measure = extra_microseconds
    holds_for_each: bool = True
    unit: str = "µs"

    def result(self, scores: Sequence[Score]) -> float:
        return max(score.figure for score in scores)

    def is_reached(self, result: float) -> bool:
        return self.target is None or result <= self.target

    def describe(self, result: float) -> str:
        return f"{result:+.2f} {self.unit}"

    def describe_target(self) -> str:
        return f"{self.target:+g} {self.unit}"
