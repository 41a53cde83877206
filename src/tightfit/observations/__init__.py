"""Checked readings and prior limits, and the reduction of long records."""
