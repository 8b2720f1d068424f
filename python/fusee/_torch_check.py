"""Loads the libraries that the extension links to, and refuses those of another torch than it was built for.

With those, it would fail on a missing symbol, or crash later.
"""

import torch

from fusee._build import TORCH_VERSION

if torch.__version__.partition("+")[0] != TORCH_VERSION:
    raise ImportError(
        f"This fusee was built for torch {TORCH_VERSION}, but torch {torch.__version__} is installed. "
        f"Run `pip install torch=={TORCH_VERSION}`, or build fusee for the installed torch: "
        "`pip install --force-reinstall --no-deps --no-cache-dir SOURCE`, where SOURCE is its folder or git URL.",
        name="fusee",
    )
