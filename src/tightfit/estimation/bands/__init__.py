"""Limits for many quantities at once, such as the points of a curve.

`quantities` says what they are, and `limits` puts probable limits on them. For very many points of a curve of one
input, `curves` works the limits out on a `grid` and bounds them in between.
"""
