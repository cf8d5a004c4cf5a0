"""Every model of a formula as one netCDF table, as there may be too many for result.json."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.comparison.by_position import EvidenceTable, by_name
from bayesodds.comparison.odds import Odds
from bayesodds.comparison.terms import Terms
from bayesodds.estimators.result import Evidence
from bayesodds.io.runs.draw_files import write_tree

MODELS_FILE = "models.nc"
_COLUMNS = ("mask", "log_z", "se", "prior")


def write_models(path: Path, odds: Odds) -> dict[str, Any]:
    """Return the table's part of the record."""
    from xarray import Dataset

    assert odds.terms is not None
    columns = zip(_COLUMNS, (odds.terms.masks, *odds.columns), strict=True)
    write_tree(path, Dataset({name: ("model", values) for name, values in columns}))
    return {"terms": odds.terms.terms, "count": len(odds.terms), "table": MODELS_FILE}


def _no_draws(position: int) -> dict[str, Any]:
    return {}


def read_models(
    path: Path, entry: dict[str, Any], listed: dict[Hashable, Evidence]
) -> tuple[Any, Any]:
    """Return all the models' evidence and prior. Those `listed` in the record keep their draws."""
    from xarray import load_dataset

    table = load_dataset(path, engine="h5netcdf")
    masks, log_z, se, prior = (np.asarray(table[name]) for name in _COLUMNS)
    terms = Terms(tuple(map(tuple, entry["terms"])), masks)
    evidence = EvidenceTable(terms, log_z, se, next(iter(listed.values())).method, _no_draws)
    evidence.made.update({terms.position(name): found for name, found in listed.items()})
    return evidence, by_name(terms, prior)
