"""Find how the parameters of a density are coupled, from its traced code alone."""
