"""A fitted plant under feedback: its margins, a controller that keeps them, and a weight for robust design."""
