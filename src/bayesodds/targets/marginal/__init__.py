"""Turn a target into a small one over its global parameters, by integrating out the local ones."""
