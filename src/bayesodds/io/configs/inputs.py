"""The data that a config names, and a record of the files that it rests on."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from bayesodds.io.configs.schema import Config
from bayesodds.io.runs.provenance import digest
from bayesodds.io.tables.arguments import Loaded, load_table
from bayesodds.numerics.inputs import as_array


def load_data(
    config: Config, folder: Path, tell: Callable[[str], None]
) -> tuple[dict[str, Any], Loaded | None]:
    """Return the arguments from [data] and [data_file], and the latter as it was read."""
    data = {name: as_array(value) for name, value in config.data.items()}
    if config.data_file is None:
        return data, None
    loaded = load_table(folder, config.data_file)
    tell(loaded.summary)
    return data | loaded.arrays, loaded


def digests(folder: Path, paths: Iterable[str | None]) -> dict[str, str]:
    return {path: digest(folder / path) for path in paths if path}
