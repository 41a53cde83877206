"""A calibration as one C header.

`arithmetic` writes the fitted curve as C and bounds its rounding. `export` puts its limits in a table, over the `cells`
of the calibrated range, and `header` is the text.
"""
