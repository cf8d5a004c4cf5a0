"""Posterior draws from Markov chains: our own, or the user's."""
