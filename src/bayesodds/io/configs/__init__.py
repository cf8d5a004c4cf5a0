"""Experiment configs: their schema, and the run that one describes."""
