"""What the benchmark measured, and the JSON file that keeps it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Code:
    """What a compiler made of a program."""

    kernels: int
    aten_ops: list[str] = field(default_factory=list)


@dataclass
class Entry:
    """One runner's results on one program."""

    first_results: float | None
    """Seconds that the calls took up to a steady one, so that deferring gains nothing. None if a kept cache helped."""
    code: Code | None = None
    times: list[float] = field(default_factory=list)
    """Seconds per call, in each round. For changing inputs there is one figure: the seconds that all calls took."""
    peak_bytes: int | None = None
    start_up: float | None = None
    """For a warm start, the seconds that the process paid once, before its first results."""


@dataclass
class Race:
    """Runners that took turns on one program. Only times of the same race may be compared."""

    program: str
    entries: dict[str, Entry] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    kind: str = ""
    held_out: bool = False
    limits: dict[str, float] = field(default_factory=dict)
    """The least seconds that a call can take, by each of the machine's limits."""
    is_timed: bool = True
    """Whether steady calls were. Otherwise only memory or a warm start was measured."""

    @contextmanager
    def attempt(self, runner: str) -> Iterator[None]:
        """Records an exception as the runner's failure."""
        try:
            yield
        except Exception as error:
            self.entries.pop(runner, None)
            self.failures[runner] = f"{type(error).__name__}: {error}"

    def ran(self, *runners: str) -> bool:
        return all(name in self.entries or name in self.failures for name in runners)


@dataclass
class Run:
    """One command's measurements."""

    setting: str
    """Describes the machine and the software."""
    races: list[Race] = field(default_factory=list)


@dataclass
class Record:
    """Every race of one program, oldest first."""

    races: list[Race]

    @property
    def newest(self) -> Race:
        return self.races[-1]

    @property
    def title(self) -> str:
        return f"{self.newest.program} ({self.newest.kind})"

    def race_of(self, *runners: str) -> Race | None:
        """The newest race that all these runners were in."""
        return next((race for race in reversed(self.races) if race.ran(*runners)), None)

    def failed(self, runner: str) -> bool:
        race = self.race_of(runner)
        return race is not None and runner in race.failures

    def timed(self) -> "Record":
        return Record([race for race in self.races if race.is_timed])


def records_of(runs: Sequence[Run]) -> list[Record]:
    records: dict[tuple[str, str], Record] = {}
    for race in (race for run in runs for race in run.races):
        records.setdefault((race.kind, race.program), Record([])).races.append(race)
    return list(records.values())


def save(runs: Sequence[Run], path: Path) -> None:
    """An interruption leaves the file as it was."""
    unfinished = path.with_name(f"{path.name}.tmp")
    unfinished.write_text(json.dumps([asdict(run) for run in runs]))
    unfinished.replace(path)


def load(path: Path) -> list[Run]:
    return [Run(run["setting"], [_race(race) for race in run["races"]]) for run in json.loads(path.read_text())]


def _race(fields: dict[str, Any]) -> Race:
    entries = {name: _entry(entry) for name, entry in fields["entries"].items()}
    return replace(Race(**fields), entries=entries)


def _entry(fields: dict[str, Any]) -> Entry:
    return replace(Entry(**fields), code=fields["code"] and Code(**fields["code"]))
