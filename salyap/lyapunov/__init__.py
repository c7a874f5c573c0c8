"""Lyapunov functions: V of (30), quadratic V, their constants and their checks."""
