"""Errors in the inputs of a model."""
