"""What symbols cost once compiled, measured on the programs of the other kinds."""

from bench.fusion import FUSION
from bench.models import BATCH_1
from bench.program import Comparison, Kind
from bench.small import OVERHEAD, SMALL

_PROGRAMS = [
    program for kind in (FUSION, SMALL, BATCH_1, OVERHEAD) for program in kind.programs if not program.held_out
]
_TAKE_FLOATS = {"distillation_loss", "black_scholes", "pid_control", "lorenz_rk4", "n_body_step"}
_WITH_FLOATS = [program for program in _PROGRAMS if program.name in _TAKE_FLOATS]

COMPARISONS = [
    Comparison(Kind("symbolic-floats", ("constant floats", "symbolic floats"), programs=_WITH_FLOATS), goal=1.03),
    Comparison(Kind("symbolic-sizes", ("constant sizes", "symbolic sizes"), programs=_PROGRAMS), goal=1.15),
]
