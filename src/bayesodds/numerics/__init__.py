"""Stable special functions, log-weight arithmetic and the float64 scope."""
