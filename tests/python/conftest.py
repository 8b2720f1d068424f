import os
import tempfile

import pytest
import torch

pytest.register_assert_rewrite("helpers")


def pytest_configure(config: pytest.Config) -> None:
    """A run has a kernel cache of its own, which its workers and subprocesses inherit."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="fusee-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["FUSEE_CACHE_DIR"] = cache.name
        os.environ.pop("FUSEE_CACHE_MB", None)


@pytest.fixture(autouse=True)
def _seed() -> None:
    torch.manual_seed(0)


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield
