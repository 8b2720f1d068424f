"""The ratios by which fusee aims to beat its rivals. A ratio is the rival's figure over ours: above 1, we win."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.program import Kind
from bench.results import Entry, Record

Measure = Callable[[Entry, Entry], float | None]
"""Maps the rival's entry and ours to a ratio, if both have the figure."""


def speeds(rival: Entry, ours: Entry) -> list[float]:
    """Times are compared within a round, where both met the same load on the machine."""
    return [theirs / mine for theirs, mine in zip(rival.times, ours.times, strict=True)]


def speed(rival: Entry, ours: Entry) -> float:
    return statistics.median(speeds(rival, ours))


def first_results(rival: Entry, ours: Entry) -> float | None:
    return rival.first_results / ours.first_results if rival.first_results and ours.first_results else None


def peak_memory(rival: Entry, ours: Entry) -> float | None:
    return rival.peak_bytes / ours.peak_bytes if rival.peak_bytes and ours.peak_bytes else None


@dataclass(frozen=True)
class Score:
    program: str
    held_out: bool
    ratio: float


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

    def scores(self, records: Sequence[Record]) -> list[Score]:
        """A program on which either runner failed has no score."""
        scores = []
        for record in self._own(records):
            races = [race for race in record.races if race.ran(self.rival, self.ours)]
            if not races or races[-1].failures.keys() & {self.rival, self.ours}:
                continue
            pairs = [race.entries for race in races if {self.rival, self.ours} <= race.entries.keys()]
            # The newest race may lack the figure, as it does the first results when it ran with a kept cache.
            if ratios := [ratio for pair in pairs if (ratio := self.measure(pair[self.rival], pair[self.ours]))]:
                scores.append(
                    Score(f"{record.newest.program} ({record.newest.kind})", record.newest.held_out, ratios[-1])
                )
        return scores

    def result(self, scores: Sequence[Score]) -> float:
        ratios = [score.ratio for score in scores]
        return min(ratios) if self.holds_for_each else statistics.geometric_mean(ratios)

    def programs(self) -> int:
        return sum(len(kind.programs) for kind in self.kinds)

    def verdict(self, records: Sequence[Record]) -> str:
        """Our failure on any program misses the goal. A rival's failure leaves that program out."""
        if self.target is None:
            return ""
        scores = self.scores(records)
        if self.result(scores) < self.target or self._failures(records, self.ours):
            return "no"
        return "yes" if len(scores) + self._failures(records, self.rival) == self.programs() else "so far"

    def _own(self, records: Sequence[Record]) -> list[Record]:
        return [record for record in records if any(kind.name == record.newest.kind for kind in self.kinds)]

    def _failures(self, records: Sequence[Record], runner: str) -> int:
        return sum(runner in race.failures for record in self._own(records) if (race := record.race_of(runner)))
