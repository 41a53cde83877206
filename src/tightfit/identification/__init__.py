"""Models of dynamic systems from records of their inputs and outputs."""
