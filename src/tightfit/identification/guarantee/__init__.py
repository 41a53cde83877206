"""Guaranteed limits on a plant's parameters when the errors are at the sensor. Start at `search.py`."""
