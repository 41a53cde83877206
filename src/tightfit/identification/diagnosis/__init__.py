"""Where the noise enters, when the user has not said. Start at `verdict.py`."""
