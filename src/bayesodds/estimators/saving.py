"""One Evidence as one file: NumPy's npz, with a JSON header. No code is stored or run."""

import io
import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bayesodds.errors import InputError
from bayesodds.estimators.result import Evidence, Grid, PosteriorMode
from bayesodds.estimators.subject import Subject
from bayesodds.whole_files import write_files

FORMAT_VERSION = 1
_PLAIN = ("log_z", "se", "method", "diagnostics", "seconds", "integrated")
_LISTS = ("failures", "attempts", "checks")


def as_bytes(found: Evidence) -> bytes:
    arrays = list[np.ndarray]()

    def apart(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value.item()
        arrays.append(value)
        return {"<array>": len(arrays) - 1}

    header = {key: getattr(found, key) for key in _PLAIN + _LISTS} | {
        "format_version": FORMAT_VERSION,
        "draws": {site: np.asarray(values) for site, values in found.draws.items()},
        "inactive_draws": found.inactive_draws,
        "grid": found.grid and vars(found.grid),
        "modes": [*map(asdict, found.modes)],
        "subject": found.subject and found.subject.record,
    }
    text, file = json.dumps(header, default=apart), io.BytesIO()
    np.savez(file, *arrays, header=np.frombuffer(text.encode(), np.uint8), allow_pickle=False)
    return file.getvalue()


def save_evidence(path: str | PathLike[str], found: Evidence, *, overwrite: bool = False) -> None:
    """Write one result with its draws, so that `compare` can take it in place of its model."""
    if not isinstance(found, Evidence):
        raise InputError(f"Give a path and then an Evidence, not {type(found).__name__}.")
    if (path := Path(path)).exists():
        if not overwrite:
            raise InputError(f"{path} exists. Choose another path, or set overwrite.")
        load_evidence(path)  # a file of any other kind is never replaced
    write_files(path.parent, {path.name: as_bytes(found)})


def load_evidence(path: str | PathLike[str]) -> Evidence:
    """Read what `save_evidence` wrote."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with Path(path).open("rb") as stream, np.load(stream) as file:
            header = json.loads(
                file["header"].tobytes(),
                object_hook=lambda d: file[f"arr_{d['<array>']}"] if "<array>" in d else d,
            )
        newer = header["format_version"] > FORMAT_VERSION
    except PermissionError:
        raise
    except Exception as error:  # a spoilt file may raise anything
        raise InputError(f"{path} is damaged, or is not a saved Evidence: {error}") from error
    if newer:
        raise InputError(f"{path} is from a newer bayesodds. Upgrade it.")
    fields = {key: header[key] for key in (*_PLAIN, "draws", "inactive_draws")}
    fields |= {key: tuple(header[key]) for key in _LISTS}
    return Evidence(
        **fields,
        grid=header["grid"] and Grid(**header["grid"]),
        modes=tuple(PosteriorMode(**mode) for mode in header["modes"]),
        subject=None if header["subject"] is None else Subject(None, header["subject"]),
    )
