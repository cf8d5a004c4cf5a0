"""Plots, the HTML report, and the run folder that holds them."""
