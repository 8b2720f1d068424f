"""All the programs, and the goals that fusee has on them."""

import bench.held_out  # noqa: F401 (It adds programs to the kinds.)
from bench.changing import CHANGING
from bench.decoding import DECODING
from bench.fusion import FUSION
from bench.goals import Goal, first_results, peak_memory
from bench.models import BATCH_1, BATCH_8
from bench.small import OVERHEAD, SMALL

MODELS = [BATCH_1, BATCH_8, DECODING]
STEADY = [FUSION, SMALL, *MODELS, OVERHEAD]
KINDS = [*STEADY, CHANGING]

AUTOTUNED = {(BATCH_1.name, "minilm"), (DECODING.name, "llama")}
"""Tuning is slow, so "inductor-autotune" joins only these races unless the command names it."""

GOALS = [
    Goal("fusion", [FUSION], "eager"),
    Goal("fusion", [FUSION], "inductor", 2),
    Goal("fusion, back end", [FUSION], "inductor", 2, ours="backend"),
    Goal("small", [SMALL], "eager"),
    Goal("small", [SMALL], "inductor", 10),
    Goal("model", MODELS, "eager"),
    Goal("model", MODELS, "inductor", 1.4),
    *(Goal(kind.name, [kind], "inductor") for kind in MODELS),
    Goal("model, back end", MODELS, "inductor", 1.3, ours="backend"),
    Goal("model, frozen", MODELS, "inductor-freeze", 1.4, ours="fusee-freeze"),
    Goal("model, frozen", MODELS, "inductor-autotune", ours="fusee-freeze"),
    Goal("model, frozen", MODELS, "onnxruntime", 1, ours="fusee-freeze"),
    Goal("changing", [CHANGING], "inductor", 20),
    Goal("time to first results", STEADY, "inductor", 30, measure=first_results),
    Goal("worst program", STEADY, "eager", 1, holds_for_each=True),
    Goal("worst program", STEADY, "inductor", 1, holds_for_each=True),
    Goal("worst model's peak memory", MODELS, "eager", 1, measure=peak_memory, holds_for_each=True),
]
