"""Sums that have a part of unknown size, or shared errors that the posterior cannot take as further parameters."""
