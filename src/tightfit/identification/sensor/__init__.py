"""Plants whose errors are at the sensor: the fit and its posterior. Start at `model.py`."""
