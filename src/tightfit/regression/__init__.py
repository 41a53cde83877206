"""Linear models written as formulas."""
