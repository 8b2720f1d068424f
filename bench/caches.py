"""Chooses what fusee finds on the disk, so that no measurement meets the user's cache or another race's."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


@contextmanager
def kernel_cache(folder: Path) -> Iterator[Path]:
    with mock.patch.dict(os.environ, FUSEE_CACHE_DIR=str(folder), FUSEE_CACHE_MB=""):
        yield folder


@contextmanager
def empty_kernel_cache() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, kernel_cache(Path(folder)) as cache:
        yield cache
