"""Guaranteed and probable limits on the state of a linear system, step by step."""
