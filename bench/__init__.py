"""Races eager PyTorch, Inductor and fusee. Run `python -m bench --help` from the repository's root."""
