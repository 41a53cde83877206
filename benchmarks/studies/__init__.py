"""Simulation studies of coverage and width. Run each as `python -m benchmarks.studies.NAME`."""
