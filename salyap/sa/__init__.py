"""Stochastic approximation: schedules, noise, samplers, the loop and sweeps."""
