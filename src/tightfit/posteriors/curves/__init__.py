"""The posterior of a model that is not linear in its parameters.

`search` finds the modes, by `local_fits` from the points that `starts` scatters. `density` states the posterior in
coordinates that straighten its ridges, `laplace` approximates it at each mode, and `sampling` draws from it. `profiles`
finds the parameters that the readings do not limit, and `minimax` the closest fit. `posterior` joins them all.
"""
