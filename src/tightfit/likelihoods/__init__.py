"""What each noise model says about residuals."""
