"""Benchmarks: `python -m benchmarks.race` against the peers, and `asv run` over commits."""
