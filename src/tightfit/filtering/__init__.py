"""Guaranteed and probable limits on the state of a dynamic system, step by step. Start at `api`.

What the user states:
    `model` joins the dynamics (`linear`, `continuous` or `nonlinear`, with `angles`) to the `noises`. For each step it
    makes a move and a reading (`steps`), whose functions are `maps`.
What the filter knows:
    A `cursor` walks through time, and holds a `belief`. The guaranteed half of that is an `enclosure`: a `window` of
    linear stages, helped by `contraction` and `scouts` while a nonlinear box is wide. The probable half is the
    `particles`, with their `repair` and a `monitor` that tests them. `faults` says which sensor is to blame.
What the user gets:
    A `track` and its `report`, the `state_set`, the `smoother`'s limits, and `saving`.
"""
