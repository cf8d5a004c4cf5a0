"""Changes of coordinates that make a posterior easier to sample, and leave Z as it is."""
