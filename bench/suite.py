"""All the programs, and the goals that fusee has on them."""

import bench.held_out  # noqa: F401 (It adds programs to the kinds.)
from bench.changing import CHANGING
from bench.decoding import DECODING
from bench.fusion import FUSION
from bench.goals import Goal, Surcharge, extra_milliseconds_to_start, first_results, peak_memory
from bench.models import BATCH_1, BATCH_8
from bench.runners import WARM_EAGER, WARM_FUSEE
from bench.small import OVERHEAD, SMALL
from bench.subclass import INT8, JAGGED, SUBCLASS, TORCH_FUNCTION
from bench.train import TRAIN, TRAIN_MODEL

MODELS = [BATCH_1, BATCH_8, DECODING]
STEADY = [FUSION, SMALL, *MODELS, OVERHEAD]
KINDS = [*STEADY, CHANGING, TRAIN, TRAIN_MODEL, SUBCLASS]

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
    Surcharge("worst warm start", KINDS, WARM_EAGER, 50, WARM_FUSEE, extra_milliseconds_to_start, unit="ms"),
    Goal("worst program", STEADY, "eager", 1, holds_for_each=True),
    Goal("worst program", STEADY, "inductor", 1, holds_for_each=True),
    Goal("worst model's peak memory", MODELS, "eager", 1, measure=peak_memory, holds_for_each=True),
    Goal("train", [TRAIN], "eager"),
    Goal("train", [TRAIN], "inductor", 2.5, stand_in="eager"),
    Goal("train, worst program", [TRAIN], "inductor", 1.3, holds_for_each=True, stand_in="eager"),
    Goal("train, time to first results", [TRAIN], "inductor", 15, measure=first_results),
    Goal("train, worst peak memory", [TRAIN], "eager", 1, measure=peak_memory, holds_for_each=True),
    Goal("train, back end", [TRAIN], "inductor", ours="backend", stand_in="eager"),
    Goal("train-model", [TRAIN_MODEL], "eager"),
    Goal("train-model", [TRAIN_MODEL], "inductor", stand_in="eager"),
    Goal("train-model, back end", [TRAIN_MODEL], "inductor", ours="backend", stand_in="eager"),
    Surcharge("a subclass's call", [SUBCLASS], "fusee-plain", 3, only=TORCH_FUNCTION),
    Goal("int8 decoding", [SUBCLASS], "fusee-plain", 2, only=INT8),
    Goal("jagged block", [SUBCLASS], "fusee-plain", 1.6, only=JAGGED),
    Goal("jagged block", [SUBCLASS], "inductor", 1.5, stand_in="eager", only=JAGGED),
]
