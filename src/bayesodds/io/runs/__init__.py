"""Runs, and the folders that store them."""
