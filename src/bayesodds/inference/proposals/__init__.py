"""Importance sampling proposals, and how they are fitted."""
