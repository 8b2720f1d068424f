"""The code for AVX2 is tested on every x86 host, whatever its own vectors are."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def run_for(target, *arguments, **environment):
    environment = {**os.environ, "FUSEE_TARGET": target, **environment}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False)


def test_avx2_kernels_use_256_bit_registers():
    script = "import torch, fusee; fusee.compile(lambda x: x.exp() + 1, strict=True)(torch.ones(100))"
    assembly = run_for("x86-64-v3", "-c", script, FUSEE_DEBUG="asm").stderr
    assert "%ymm" in assembly
    assert "%zmm" not in assembly


def test_the_fusion_tests_pass_with_avx2():
    run = run_for("x86-64-v3", "-m", "pytest", "-q", "-p", "no:cacheprovider", TESTS / "test_fusion.py")
    assert run.returncode == 0, run.stdout


def test_random_programs_agree_with_eager_with_avx2():
    run = run_for("x86-64-v3", TESTS / "random_programs.py", "1000", "300")
    assert run.stdout.endswith("300 passed, 0 failed\n"), run.stdout


def test_attention_with_avx2():
    some = "test_sizes or test_causal or test_lengths_may_change"
    run = run_for("x86-64-v3", "-m", "pytest", "-q", "-p", "no:cacheprovider", TESTS / "test_attention.py", "-k", some)
    assert run.returncode == 0, run.stdout
