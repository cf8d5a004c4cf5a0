"""Configs, data files, run folders, figures and the command line."""
