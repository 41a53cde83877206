"""Turning random draws into a radius that holds at a stated confidence.

`evidence` is the binomial argument that every count of draws goes through, and `holdout` applies it to a ball.
Weighted draws need other arguments: `tails` for small risks, and `strips` for distributions whose tails are known.
"""
