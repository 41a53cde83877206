"""What every front end returns."""
