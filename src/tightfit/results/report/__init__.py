"""What goes on the page for a fit. `reporting` lays it out."""
