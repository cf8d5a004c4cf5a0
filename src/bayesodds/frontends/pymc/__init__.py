"""Translate a PyMC or Bambi model into a NumPyro function. Only this package imports them."""
