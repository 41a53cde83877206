"""What every front end returns, and the questions that it answers."""
