"""What each noise model says about residuals: their limits, log density, tests and new draws. Start at `base.py`."""
