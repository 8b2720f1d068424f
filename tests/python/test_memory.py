import subprocess
import sys

PEAK_GROWTH_OF_A_TRACE = """
import resource, torch, fusee

def chain(x):
    for _ in range(150):
        x = x * 0.5 + 1
    return x

x = torch.randn(1 << 20)
chain(x)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
fusee.compile(chain, strict=True)(x)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10)
"""


def test_a_trace_does_not_keep_the_memory_of_dead_intermediates():
    # They add up to 1,200 MB.
    assert int(subprocess.check_output([sys.executable, "-c", PEAK_GROWTH_OF_A_TRACE])) < 300
