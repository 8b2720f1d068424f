"""Races fusee against its rivals. Run `python -m bench --help` from the repository's root."""
