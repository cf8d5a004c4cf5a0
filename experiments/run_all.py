"""Run the experiments, and write one table of exact against computed values.

Usage: python run.py experiments/run_all.py [NAME ...] [--out DIR]
"""

from importlib import import_module

from logbook import main

NAMES = (
    "factories_formula",
    "factories_grid",
    "factories_sampling",
    "factories_index",
    "pseudo_priors",
    "noise",
    "averaging",
    "complexity",
    "nested",
    "prior_surfaces",
    "maize",
    "horse_kicks",
)

if __name__ == "__main__":
    main(*(import_module(name).run for name in NAMES))
