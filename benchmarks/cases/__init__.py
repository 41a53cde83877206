"""One module for each area. Its function `cases()` yields the cases to time."""
