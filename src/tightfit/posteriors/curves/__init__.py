"""The posterior of a model that is not linear in its parameters.

`search` finds the modes by `local_fits`, and `solution` holds the best of them. If the model is straight across its
posterior, `linearised` hands it to the routes for linear models. Otherwise `density` states the posterior in
coordinates that straighten its ridges, `laplace` approximates it at each mode, and `sampling` draws from it. `profiles`
finds the parameters that the readings do not limit, and `minimax` the closest fit. `surrogate` spares the calls of
a costly function. `posterior` joins them all, and `ridge` has the chains for a plant.
"""
