"""What the benchmark runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from torch import nn

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Inputs = Callable[[], Arguments]
MakeModule = Callable[[], nn.Module]
MakeStep = Callable[[Any], Function]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Program:
    name: str
    build: Callable[[], Function]
    """Makes the function or module. It is put off until the race, as it may load weights."""
    inputs: Inputs
    """Makes new random arguments, which must not be written to. Only several batches or a changing kind vary sizes."""
    held_out: bool = False
    """Whether it is kept from those who tune fusee, so that it shows what their work is worth on unseen code."""
    batches: int = 1
    """How many inputs the timed calls take in turn."""
    twin: "Program | None" = None
    """The same job on plain tensors, which the runner "fusee-plain" does instead."""
    make_step: MakeStep | None = None
    """Given the built model, makes an optimiser and the step that trains with it. That step returns its loss."""
    compiles_step: bool = False
    """Whether the runners compile that whole step, or only the model within it."""

    @property
    def trains(self) -> bool:
        return self.make_step is not None


@dataclass
class Kind:
    """Programs whose results share a table."""

    name: str
    runners: tuple[str, ...] = ("eager", "inductor", "fusee")
    """Those that race unless the command names others."""
    changes: bool = False
    """Whether each call has a new float or size. Many calls are then timed as one, with all that they compile."""
    measures_memory: bool = False
    programs: list[Program] = field(default_factory=list)

    def function(self, inputs: Inputs, held_out: bool = False) -> Callable[[F], F]:
        """Adds the decorated function."""

        def add(function: F) -> F:
            self.programs.append(Program(function.__name__, lambda: function, inputs, held_out))
            return function

        return add

    def module(self, inputs: Inputs, held_out: bool = False) -> Callable[[MakeModule], MakeModule]:
        """Adds the module that the decorated function makes, in eval mode."""

        def add(make: MakeModule) -> MakeModule:
            self.programs.append(Program(make.__name__, lambda: make().eval(), inputs, held_out))
            return make

        return add


@dataclass(frozen=True)
class Comparison:
    """What one kind of symbol costs: the same programs, compiled by fusee without it and with it."""

    kind: Kind
    """Its runners are the constant one and the symbolic one."""
    goal: float
    """The most that the geometric mean of the symbolic time over the constant time may be."""
