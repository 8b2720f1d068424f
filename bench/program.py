"""What the benchmark runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from torch import nn

Function = Callable[..., Any]
Inputs = Callable[[], tuple[Any, ...]]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Program:
    name: str
    build: Callable[[], Function]
    """Makes the function or module. It is put off until the race, as it may load weights."""
    inputs: Inputs
    """Makes new random arguments, of the same sizes each time unless its kind changes. They must not be written to."""


@dataclass
class Kind:
    """Programs whose results are averaged together, and the factors by which fusee aims to beat its rivals on them."""

    name: str
    speed_goal: float | None = None
    """For the geometric mean of the speed against Inductor."""
    first_results_goal: float | None = None
    """For the geometric mean of the time to the first results against Inductor."""
    worst_speed_goal: float | None = None
    """For every program's speed against eager."""
    changes: bool = False
    """Whether each call has a new float or size. Many calls are then timed as one, with all that they compile."""
    programs: list[Program] = field(default_factory=list)

    def function(self, inputs: Inputs) -> Callable[[F], F]:
        """Adds the decorated function."""

        def add(function: F) -> F:
            self.programs.append(Program(function.__name__, lambda: function, inputs))
            return function

        return add

    def module(self, inputs: Inputs) -> Callable[[Callable[[], nn.Module]], Callable[[], nn.Module]]:
        """Adds the module that the decorated function makes, in eval mode."""

        def add(make: Callable[[], nn.Module]) -> Callable[[], nn.Module]:
            self.programs.append(Program(make.__name__, lambda: make().eval(), inputs))
            return make

        return add


@dataclass(frozen=True)
class Comparison:
    """What one kind of symbol costs: the same programs, compiled by fusee without it and with it."""

    kind: Kind
    constant: str
    symbolic: str
    """This and `constant` name runners."""
    goal: float
    """The most that the geometric mean of the symbolic time over the constant time may be."""
