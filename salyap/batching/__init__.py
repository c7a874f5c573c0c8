"""Cutting work into tiles, and running them on every core or device."""
