"""What symbols cost once compiled, measured on the programs of the other kinds."""

from bench.fusion import FUSION
from bench.models import MODELS
from bench.program import Comparison, Kind
from bench.small import OVERHEAD, SMALL

_PROGRAMS = [program for kind in (FUSION, SMALL, MODELS, OVERHEAD) for program in kind.programs]
_TAKE_FLOATS = {"distillation_loss", "black_scholes", "pid_control", "lorenz_rk4", "n_body_step"}

_FLOATS = Kind("symbolic-floats", programs=[program for program in _PROGRAMS if program.name in _TAKE_FLOATS])
_SIZES = Kind("symbolic-sizes", programs=_PROGRAMS)

COMPARISONS = [
    Comparison(_FLOATS, "constant floats", "symbolic floats", goal=1.03),
    Comparison(_SIZES, "constant sizes", "symbolic sizes", goal=1.15),
]
