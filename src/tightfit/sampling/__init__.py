"""Samplers and their proposals."""
