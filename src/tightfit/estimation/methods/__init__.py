"""The routes from a posterior to a ball."""
