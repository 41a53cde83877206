"""The posterior of a model that is not linear in its parameters."""
