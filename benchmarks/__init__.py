"""Timings beside the best peers, and simulation studies. Run `python -m benchmarks --help`."""
