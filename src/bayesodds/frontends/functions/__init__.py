"""Models that come as a plain function: a likelihood with priors, or a density with draws."""
