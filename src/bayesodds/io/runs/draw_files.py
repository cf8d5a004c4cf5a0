"""One model's draws and grid as a netCDF tree."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.estimators.result import Evidence, Grid, variable_names

MAX_GRID_NODES = 2**20
Arrays = dict[str, np.ndarray]


def _renamed(arrays: Mapping[str, np.ndarray], names: Mapping[str, str]) -> Arrays:
    return {names.get(name, name): values for name, values in arrays.items()}


def _on_nodes(arrays: Arrays, dim: int) -> Any:
    from xarray import Dataset

    def dims(name: str, values: np.ndarray) -> list[str]:
        return [f"node_dim_{k}" if k < dim else f"{name}_dim_{k - dim}" for k in range(values.ndim)]

    return Dataset({name: (dims(name, values), values) for name, values in arrays.items()})


def write_tree(path: Path, tree: Any) -> None:
    """Build the file in memory, as HDF5 can crash the process if a write to disk fails."""
    tree.to_netcdf(image := io.BytesIO(), engine="h5netcdf")
    path.write_bytes(image.getbuffer())


def write_model(path: Path, found: Evidence, prior: Arrays) -> list[str]:
    """Return the sites' true names, which `read_model` needs."""
    sites = list({**found.draws, **prior, **found.inactive_draws})
    nodes = dict(zip(sites, variable_names(sites), strict=True))
    draws, inactive, prior = (
        _renamed(arrays, nodes) for arrays in (found.draws, found.inactive_draws, prior)
    )
    tree = replace(found, draws=draws, inactive_draws=inactive).as_tree(prior)
    if (grid := found.grid) is not None and grid.mass.size <= MAX_GRID_NODES:
        densities = {name: values for name, values in vars(grid).items() if name != "values"}
        tree["grid"] = _on_nodes(densities, grid.mass.ndim)
        tree["grid_values"] = _on_nodes(_renamed(grid.values, nodes), grid.mass.ndim)
    write_tree(path, tree)
    return sites


def read_groups(path: Path) -> dict[str, Arrays]:
    from xarray import open_datatree

    with open_datatree(path, engine="h5netcdf") as tree:
        return {
            group: {str(name): variable.values for name, variable in node.data_vars.items()}
            for group, node in tree.children.items()
        }


def read_model(path: Path, bare: Evidence, sites: Sequence[str]) -> tuple[Evidence, Arrays]:
    """Return the result with its draws and any grid, and any draws from its prior."""
    groups, names = read_groups(path), dict(zip(variable_names(sites), sites, strict=True))
    posterior, prior, inactive, values = (
        _renamed(groups.get(group, {}), names)
        for group in ("posterior", "prior", "pseudo_prior", "grid_values")
    )
    grid = Grid(values, **groups["grid"]) if "grid" in groups else None
    # Without the likelihood, the result's own draws are the prior's.
    whole = replace(bare, draws=posterior or prior, inactive_draws=inactive, grid=grid)
    return whole, {site: np.concatenate(draws) for site, draws in prior.items()}
