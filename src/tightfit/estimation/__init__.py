"""From a posterior to limits. Start at `pipeline`.

A `Job` says what is wanted. The pipeline gives it to the first of the `methods` that can do it. Most of those propose
a centre, and leave the radius to `certify`. `finish` turns the ball into an `Estimate`. `bands` does the same kind of
work for many quantities at once.
"""
