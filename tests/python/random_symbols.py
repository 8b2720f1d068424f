"""The further steps of symbolic programs, which take a float `a` and an int `n`, and compute with their own sizes."""

from random_steps import WRITES, step

SYMBOLIC_STEPS = []


def integer(s):
    name, _, dim = s.pick_with_dim()
    size = f"{name}.size({dim})"
    return s.rng.choice(("n", "n", "n", "-n", "(2 * n - 1)", "abs(n)", size, f"({size} // 2)", f"({size} - n)"))


def number(s):
    return s.rng.choice(("a", "a", "(1 - a)", "(a * n)", "(n / 4)", "max(a, 0.5)", integer(s), integer(s)))


@step(6, SYMBOLIC_STEPS)
def with_number(s):
    forms = (
        "{0} * {1}",
        "{0} + {1}",
        "{1} - {0}",
        "{0} / {1}",
        "{0} > {1}",
        "{0}.clamp(max={1})",
        "{0}.masked_fill({0} > 0, {1})",
        "torch.where({0} < 0, {1}, {0})",
        "torch.full_like({0}, {1})",
        "({0} * 2 if {1} > 0 else {0} + 1)",
    )
    return s.rng.choice(forms).format(s.pick()[0], number(s))


@step(5, SYMBOLIC_STEPS)
def cut(s):
    name, _, dim = s.pick_with_dim()
    part = s.rng.choice(("{0}:", ":{0}", "{0}:{1}", "{0}::2", "{0}", ":-1", "1:")).format(integer(s), integer(s))
    return f"{name}[{':, ' * dim}{part}]"


@step(4, SYMBOLIC_STEPS)
def moved(s):
    name, _, dim = s.pick_with_dim()
    forms = (
        "{0}.roll({2}, {1})",
        "{0}.triu({2})",
        "F.pad({0}, (n, 1), value=a)",
        "{0}.unsqueeze({1}).repeat_interleave(abs(n), {1})",
        "{0}.unsqueeze(0).expand(abs(n), *{0}.shape)",
        "{0}.repeat(*[1] * ({0}.dim() - 1), 2)",
        "{0}.reshape({0}.size(-1), -1)",
        "{0}.flatten().view({0}.shape[::-1])",
        "{0}.unfold({1}, 2, 1).clone()",
        "torch.cat({0}.chunk(2, {1})[::-1], {1})",
        "torch.maximum({0}[..., : {0}.size(-1) // 2], {0}[..., 1::2])",
        "{0} + torch.arange({2}, {2} + {0}.size(-1))",
    )
    return s.rng.choice(forms).format(name, dim, integer(s))


@step(2, SYMBOLIC_STEPS)
def by_data(s):
    forms = (
        "{0} * {1}.amax().item()",
        "{0}[{0} > 0]",
        "({0} > 1).nonzero()",
        "{0}[: ({1} > 2).sum().item()]",
        "(-{0} if ({1} > 2).any() else {0} + 1)",
    )
    return s.rng.choice(forms).format(s.pick()[0], s.pick()[0])


@step(3, SYMBOLIC_STEPS)
def assigned(s):
    name, _ = s.pick_writable()
    forms = ("{0}[{1}:] = {2}", "{0}[..., {1}] = {2}", "{0}[..., :{1}].mul_({2})", "{0}[{1}] = {0}[0] + 1")
    return s.rng.choice(forms).format(name, integer(s), number(s))


WRITES.append(assigned)
