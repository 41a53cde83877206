"""Limits for many quantities at once, such as the points of a curve."""
