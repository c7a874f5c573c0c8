"""Bound a quantity over R^d by looking for its worst points. Nothing here knows of SA."""
