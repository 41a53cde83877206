"""Errors whose distribution is learned from the residuals."""
