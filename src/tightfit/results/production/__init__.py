"""A production run: one recipe, fitted to each of many units by itself."""
