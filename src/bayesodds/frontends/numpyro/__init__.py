"""The front end for NumPyro functions."""
