"""Sums that have a part of unknown size, or shared errors that count by their variances."""
