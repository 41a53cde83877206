"""The sets of parameters that users see as `problem.set`."""
