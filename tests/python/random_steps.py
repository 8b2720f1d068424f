"""The steps that random programs are made of. Each gives one line of source over the variables of a scope."""

import copy
import math

import torch
import torch.nn.functional as F

STEPS = []
EAGER_ERRORS = (RuntimeError, IndexError, TypeError, ValueError, ArithmeticError)
# These must finish. In a later run a line may raise, and then the compiled program must raise too.
FINISHING_RUNS = 3


class Unsuitable(Exception):
    """The step does not fit the variables that it drew."""


class Scope:
    """The variables of a program so far, in each of the runs that it will see."""

    def __init__(self, rng, runs, max_elements):
        self.rng = rng
        self.max_elements = max_elements
        self.names = [name for name, value in runs[0].items() if isinstance(value, torch.Tensor)]
        self.runs = [{"torch": torch, "F": F, **run} for run in runs]

    def attempt(self, step, allows):
        """Runs the step's line in every run, and gives it; None if it does not fit, or `allows` refuses it."""
        name = f"v{len(self.names)}"
        try:
            line = step(self) if step in WRITES else f"{name} = {step(self)}"
        except (Unsuitable, *EAGER_ERRORS):
            return None
        may_raise = self.rng.random() < 0.3
        survivors = []
        for index, run in enumerate(self.runs):
            # A line may write in one run and fail in the next. A deep copy keeps which tensors share memory.
            trial = run | copy.deepcopy({known: run[known] for known in self.names if step in WRITES})
            try:
                exec(line, trial)
                survivors.append(trial)
            except EAGER_ERRORS:
                if index < FINISHING_RUNS or not may_raise:
                    return None
        if not allows(line):
            return None
        if step not in WRITES:
            if any(run[name].numel() > self.max_elements for run in survivors):
                return None
            self.names.append(name)
        self.runs = survivors
        return line

    def values(self, name):
        return [run[name] for run in self.runs]

    def pick(self, rank=0):
        """A variable of at least this rank, most often a recent one, and its value in the first run."""
        name = self.rng.choice(self.names[-2:] if self.rng.random() < 0.6 else self.names)
        if self.runs[0][name].dim() < rank:
            raise Unsuitable
        return name, self.runs[0][name]

    def pick_with_dim(self):
        name, x = self.pick(rank=1)
        return name, x, self.rng.randrange(x.dim())

    def pick_summable(self, limit=2**18):
        """A variable whose elements add up exactly, in any order."""
        name, x = self.pick(rank=1)
        for value in self.values(name):
            finite = value.double().nan_to_num(0, 0, 0)
            if x.dtype == torch.bfloat16 or finite.abs().sum() > limit or (finite * 4 % 1).any():
                raise Unsuitable
        return name, x

    def pick_writable(self):
        name, x = self.pick()
        for value in self.values(name):
            if any(stride == 0 and size > 1 for size, stride in zip(value.shape, value.stride(), strict=True)):
                raise Unsuitable
        return name, x

    def indices(self, count, size):
        """Source for `count` indices below `size`, with repeats, that depend on the data. Both may be source too."""
        name, _ = self.pick()
        return f"((torch.arange({count}) * {self.rng.randint(1, 7)} + ({name} > 0).sum()) % {size})"

    def slices(self, x):
        def one(size):
            start = self.rng.randint(0, size // 2)
            return self.rng.choice(
                (":", ":", f"{start}:", f":{size - start}", f"{start}::2", f"{min(start, size - 1)}")
            )

        return ", ".join(one(size) for size in x.shape) or "..."


def step(weight=1, steps=STEPS):
    def add(function):
        steps.extend([function] * weight)
        return function

    return add


@step(3)
def unary(s):
    name, _ = s.pick()
    forms = (
        "-{}",
        "{}.abs()",
        "{} * 2",
        "{} + 1",
        "{}.relu()",
        "{}.floor()",
        "{} > 0",
        "{}.clamp(-1, 2)",
        "{}.clone()",
        "{} / 4",
        "{}.contiguous()",
        "{}.isnan()",
    )
    return s.rng.choice(forms).format(name)


@step()
def cast(s):
    name, x = s.pick()
    dtype = s.rng.choice(("float32", "float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "bool"))
    if x.is_floating_point() and dtype.startswith("int"):
        name += ".nan_to_num(0, 0, 0).clamp(-100, 100)"
    return f"{name}.to(torch.{dtype})"


@step(6)
def binary(s):
    forms = (
        "{} + {}",
        "{} - {}",
        "{} * {}",
        "torch.maximum({}, {})",
        "{} < {}",
        "{} == {}",
        "{} / ({}.abs() + 1.0)",
        "torch.where({0} > 0, {0}, {1})",
    )
    (a, _), (b, _) = s.pick(), s.pick()
    for x, y in zip(s.values(a), s.values(b), strict=True):
        if math.prod(torch.broadcast_shapes(x.shape, y.shape)) > s.max_elements:
            raise Unsuitable
    return s.rng.choice(forms).format(a, b)


@step(2)
def sliced(s):
    name, x = s.pick()
    return f"{name}[{s.slices(x)}]"


@step(2)
def rearranged(s):
    name, x, dim = s.pick_with_dim()
    forms = (
        f"permute({s.rng.sample(range(x.dim()), x.dim())})",
        f"unsqueeze({dim})",
        f"flatten({dim})",
        f"flip({dim})",
        f"roll({s.rng.choice((-2, -1, 1, x.shape[dim] // 2))}, {dim})",
        f"unsqueeze({dim}).expand({[-1] * dim + [3] + [-1] * (x.dim() - dim)})",
        f"repeat_interleave(2, {dim})",
        "diagonal()",
        "tril()",
    )
    return f"{name}.{s.rng.choice(forms)}"


@step(2)
def reshaped(s):
    name, x = s.pick()
    factor = s.rng.choice([n for n in range(1, 70) if x.numel() % n == 0])
    return f"{name}.reshape({s.rng.choice(((-1, factor), (factor, -1)))})"


@step(2)
def joined(s):
    name, x, dim = s.pick_with_dim()
    others = [other for other in s.names if s.runs[0][other].shape == x.shape]
    parts = ", ".join(
        [name, *(s.rng.choice(others) + s.rng.choice(("", " * 2")) for _ in range(s.rng.choice((1, 1, 2, 5))))]
    )
    return s.rng.choice((f"torch.cat([{parts}], {dim})", f"torch.stack([{parts}], {s.rng.choice((dim, -1))})"))


@step()
def padded(s):
    name, _ = s.pick(rank=1)
    mode = s.rng.choice(("constant", "constant", "reflect", "replicate", "circular"))
    return f"F.pad({name}, {[s.rng.randint(0, 2) for _ in range(s.rng.choice((2, 4)))]}, {mode!r})"


@step(4)
def reduced(s):
    op = s.rng.choice(("sum", "sum", "amax", "amin", "any", "argmax"))
    name, x = s.pick_summable() if op == "sum" else s.pick(rank=1)
    dims = s.rng.sample(range(x.dim()), 1 if op == "argmax" or s.rng.random() < 0.6 else s.rng.randint(1, x.dim()))
    if s.rng.random() < 0.4:
        return f"{name} - {name}.{op}({dims[0] if op == 'argmax' else dims}, True)"
    return f"{name}.{op}({dims[0] if op == 'argmax' else dims}, {s.rng.random() < 0.5})"


@step()
def product(s):
    (a, _), (b, _) = s.pick_summable(), s.pick_summable()
    for x in s.values(a) + s.values(b):
        if max(x.shape) > 1000 or (x.double().nan_to_num(0, 0, 0) ** 2 * max(x.shape) > 2**18).any():
            raise Unsuitable
    return s.rng.choice(("{} @ {}", "{} @ {}.mT", "{}.mT @ {}")).format(f"{a}.float()", f"{b}.float()")


@step(2)
def gathered(s):
    name, _, dim = s.pick_with_dim()
    size = f"{name}.size({dim})"
    if s.rng.random() < 0.5:
        return f"{name}.index_select({dim}, {s.indices(s.rng.randint(1, 40), size)})"
    return f"{name}.gather({dim}, {s.indices(f'{name}.numel()', size)}.view({name}.shape))"


@step()
def scattered(s):
    name, x = s.pick_summable()
    dim = s.rng.randrange(x.dim())
    size = f"{name}.size({dim})"
    if s.rng.random() < 0.5:
        return f"{name}.index_add({dim}, {s.indices(size, size)}, {name})"
    return f"{name}.scatter_add({dim}, {s.indices(f'{name}.numel()', size)}.view({name}.shape), {name})"


@step()
def left_to_aten(s):
    name, _, dim = s.pick_with_dim()
    return f"{name}.sort({dim}).values"


@step(2)
def updated(s):
    (name, x), (other, _) = s.pick_writable(), s.pick()
    target = s.rng.choice((name, f"{name}[{s.slices(x)}]"))
    return s.rng.choice(
        ("{0}.add_(1)", "{0}.mul_({1}.clone())", "{0}.copy_({1} * 2)", "{0}.zero_()", "{0}.neg_()")
    ).format(target, other)


@step()
def shifted(s):
    name, x = s.pick_writable()
    if not x.dim():
        raise Unsuitable
    before = ":, " * s.rng.randrange(x.dim())
    return s.rng.choice((f"{name}[{before}1:] = {name}[{before}:-1] * 2", f"{name}.copy_({name}.flip(-1))"))


@step()
def assigned_by_index(s):
    name, _ = s.pick_writable()
    return f"{name}[{s.indices(3, f'{name}.size(0)')}] = {s.rng.choice(('1', name + '.amax()'))}"


WRITES = [updated, shifted, assigned_by_index]
