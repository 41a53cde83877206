"""Polytopes, ellipsoids and pavings. Nothing here knows of noise or of data."""
