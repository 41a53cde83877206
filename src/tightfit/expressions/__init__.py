"""The one language of formula terms, conditions and nonlinear models. Nothing here runs as Python."""
