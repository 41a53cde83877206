"""Convex sets and linear programmes. Nothing here knows of noise or of data."""
