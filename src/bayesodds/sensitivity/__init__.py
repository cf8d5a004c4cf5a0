"""Bayes factors over priors and data: surfaces, bounds, sequences and splits."""
