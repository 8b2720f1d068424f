"""Tells the build back end which torch to build with, and which one the wheel then requires.

libtorch's ABI may change in any release: 2.9.1 put new virtual functions among those of 2.9.0. So the source accepts a
range of versions, and a wheel only one. The hooks are those of [[tool.dynamic-metadata]] in pyproject.toml.
"""

import sys
import sysconfig
from collections.abc import Mapping
from importlib.metadata import distributions
from typing import Any

from packaging.version import Version


class Provider:
    def build_state(self, state: str) -> None:
        self._is_source = state == "sdist"

    def get_requires_for_dynamic_metadata(self, settings: Mapping[str, str]) -> list[str]:
        """An isolated build takes the version that the installing environment has, so that pip need not replace it."""
        present = _usable_torch(settings, [sysconfig.get_path("platlib")])
        return [f"torch=={present}" if present else f"torch>={settings['oldest']}"]

    def dynamic_metadata(self, settings: Mapping[str, str], _project: Mapping[str, Any]) -> dict[str, list[str]]:
        accepted = f"torch>={settings['oldest']}"
        if self._is_source:
            return {"dependencies": [accepted]}
        present = _usable_torch(settings, sys.path)
        if present is None:
            raise SystemExit(f"fusee is built against the installed torch. First run: pip install '{accepted}'")
        return {"dependencies": [f"torch=={present}"]}

    def dynamic_wheel(self, _settings: Mapping[str, str]) -> dict[str, bool]:
        return {"dependencies": True}


def _usable_torch(settings: Mapping[str, str], path: list[str]) -> str | None:
    """The version of the first torch on `path`, if it is new enough. A suffix such as +cpu is left out."""
    torch = next(iter(distributions(name="torch", path=path)), None)
    if torch is None:
        return None
    version = Version(torch.version)
    return version.public if version.release >= Version(settings["oldest"]).release else None
