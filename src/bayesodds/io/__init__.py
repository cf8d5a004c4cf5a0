"""Configs, data files and stored runs."""
