"""Measurement equations: expressions over the parameters of fits and stated errors. Start at `quantity.py`."""
