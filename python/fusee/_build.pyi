"""Written by cmake/install.cmake."""

TORCH_VERSION: str
