"""From readings and a noise model to a set of parameters and a density on it."""
