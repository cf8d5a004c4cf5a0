"""Data files: cells, their layout, their meaning, and the arguments that they make."""
