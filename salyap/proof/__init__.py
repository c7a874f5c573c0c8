"""Rigorous bounds on a function over all of R^d."""
