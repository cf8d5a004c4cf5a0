"""A surface as netCDF and as tidy CSV, written a piece at a time."""

import errno
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesodds.estimators.result import node_names
from bayesodds.io.runs.draw_files import write_tree
from bayesodds.io.runs.hdf5_stream import hdf5_stream
from bayesodds.sensitivity.tiles import tiles_of

if TYPE_CHECKING:
    from xarray import Dataset

MAX_CSV_ROWS = 2_000_000
_PIECE_SIZE = 2**20  # cells x models


def pieces(surface: Dataset) -> Iterator[tuple[tuple[slice, ...], Dataset]]:
    """Yield slices of the axes, and the part of the surface that they cut out."""
    models, *shape = surface["log_z"].shape
    for tile in tiles_of(tuple(shape), max(_PIECE_SIZE // models, 1)):
        key = tuple(slice(span.start, span.stop) for span in tile.box)
        yield key, surface.isel(dict(zip(surface["log_z"].dims[1:], key, strict=True)))


def _whole_variables(surface: Dataset) -> list[Any]:
    return [name for name, values in surface.items() if values.ndim == surface["log_z"].ndim]


def write_netcdf(surface: Dataset, path: Path) -> None:
    import h5netcdf

    dims = list(surface.dims)  # netCDF takes a slash for a path
    surface = surface.rename(
        {d: node for d, node in zip(dims, node_names(dims), strict=True) if d != node}
    )
    names, (first, piece) = _whole_variables(surface), next(pieces(surface))
    # Look first, so as not to fill the disk in vain.
    needed = sum(surface[name].nbytes for name in names if piece[name].values.any())
    if needed > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, f"No space left for a surface of {needed / 1e6:,.1f} MB")
    write_tree(path, surface.drop_vars(names))
    with hdf5_stream(path) as stream, h5netcdf.File(stream, "a") as file:
        for name in names:
            is_bool = surface[name].dtype == bool
            chunks = (1, *(span.stop - span.start for span in first))
            variable = file.create_variable(
                name, surface[name].dims, "i1" if is_bool else "f8", chunks=chunks
            )
            variable.attrs.update(surface[name].attrs | ({"dtype": "bool"} if is_bool else {}))
        for key, piece in pieces(surface):
            for name in names:
                # Chunks that are never written read as 0, and take no space.
                if (values := piece[name].values).any():
                    file[name][(slice(None), *key)] = values
            stream.check()


def read_netcdf(path: Path, axes: Iterable[str], verified: bool) -> Dataset:
    """Open a surface under its axes' own names. A large one stays on disk until it is read.

    Unless a digest has `verified` it, it is read through once, so that damage shows now.
    """
    from xarray import open_dataset

    surface = open_dataset(path, engine="h5netcdf")
    if surface["log_z"].size <= _PIECE_SIZE:
        with surface:
            surface.load()
    elif not verified:
        for _, piece in pieces(surface):
            piece.compute()
    pairs = zip(surface["log_z"].dims[1:], axes, strict=True)
    return surface.rename({node: axis for node, axis in pairs if node != axis})


def _as_text(name: Any) -> Any:
    """Stop a spreadsheet from taking a name for a formula."""
    risky = isinstance(name, str) and name.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{name}" if risky else name


def write_csv(surface: Dataset, path: Path) -> None:
    """Write one row for each model at each cell. `log_bf` is of the first model against it."""
    import pandas as pd

    dims, names = surface["log_z"].dims, _whole_variables(surface)
    with path.open("w", encoding="utf-8", newline="") as stream:
        for number, (_, piece) in enumerate(pieces(surface)):
            labels = [
                [*map(_as_text, piece["model"].values.tolist())],
                *(piece[d].values for d in dims[1:]),
            ]
            index = pd.MultiIndex.from_product(labels, names=[*map(_as_text, dims)])
            columns = {name: piece[name].values.ravel() for name in names}
            table = {n: np.pad(c, (len(index) - len(c), 0)) for n, c in columns.items()}
            pd.DataFrame(table, index).to_csv(stream, header=number == 0)
