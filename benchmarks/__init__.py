"""Benchmarks of this project beside its peers. Start with `python -m benchmarks.run --list`."""
