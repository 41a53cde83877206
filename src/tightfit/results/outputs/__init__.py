"""Several outputs that are fitted together, by `fit` or by `curve_fit`."""
