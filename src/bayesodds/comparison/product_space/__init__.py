"""Carlin and Chib's product space: every model's parameters at once, under one index."""
