"""torch.distributed, on two gloo processes on loopback. They start once, and run all the checks of two_ranks.py."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("two_ranks.py")


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, SCRIPT, folder, rank], env=environment) for rank in "01"]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


def test_two_ranks_agree_with_eager(failures):
    # One test, as each worker of a parallel run would start processes of its own.
    found = [f"{name} on rank {rank}:\n{text}" for rank in (0, 1) for name, text in failures[rank].items() if text]
    assert not found, "\n".join(found)
    assert failures[0], "no check has run"
