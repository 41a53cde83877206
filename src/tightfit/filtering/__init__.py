"""Guaranteed and probable limits on the state of a dynamic system, step by step. Start at `api`.

What the user states:
    `state_space` joins the `dynamics` (linear, `continuous`, `equations` or `nonlinear`, with `angles`) to the
    `noises`, and adds states for the `shared` errors. For each step it makes a move and a reading (`steps`), whose
    functions are `maps`.
What the filter knows:
    An `observer` walks through a `record`, and holds a `belief`. The guaranteed half of that is a moving `horizon`: a
    `window` of linear stages. The probable half is the `particles`, which `sensors` weigh and a `monitor` tests.
What the user gets:
    A `track` and its `plot`, the `state_set`, the `smoother`'s limits, and `saving`.
"""
