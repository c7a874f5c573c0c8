"""The hypotheses that the theorems make of f, each decided by search and by proof."""
