"""Ready-made tests, one file each. Each is a set of families, and returns a `Comparison`."""
