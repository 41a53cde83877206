"""Pictures, from plain arrays. matplotlib is imported only when one is drawn."""
