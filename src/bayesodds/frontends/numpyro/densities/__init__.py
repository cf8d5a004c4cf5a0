"""Accurate forms of the distributions that NumPyro lacks, or computes with too few digits."""
