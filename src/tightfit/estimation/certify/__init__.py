"""Turning random draws into a radius that holds at a stated confidence."""
