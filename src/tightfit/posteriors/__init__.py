"""From a measurement to a set of parameters and a density on it. Start at `planner.py`."""
