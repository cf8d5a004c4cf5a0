"""From a NumPyro function to a flat target density."""
