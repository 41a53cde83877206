"""Text, HTML and plots, made from plain values. Nothing here knows what a fit is."""
