"""The dynamics that a model lacks: no real plant has the orders that were fitted."""
