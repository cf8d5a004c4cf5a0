"""Where a run is written, so that no earlier run or other file is ever lost."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

from bayesodds.edges.runs.records import RESULT_FILE
from bayesodds.errors import InputError
from bayesodds.options import SHEET_SUFFIX

_OURS = ".bayesodds-"  # how the names of our working folders begin


def fresh_folder(name: str) -> Path:
    """Return the first of runs/NAME, runs/NAME-2, ... that is free."""
    candidates = (Path("runs") / (name if n == 1 else f"{name}-{n}") for n in count(1))
    return next(path for path in candidates if not path.exists())


def _files_in(folder: Path) -> set[str]:
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
    return {name for name in files if not name.startswith(_OURS)}


def store_for(folder: Path) -> Path:
    """Return where an unfinished run keeps its surfaces."""
    folder = folder.resolve()
    return (
        folder / f"{_OURS}partial"
        if folder.is_dir()
        else folder.with_name(f"{folder.name}.partial")
    )


def clear_store(store: Path) -> None:
    with suppress(OSError):
        for sheet in store.glob(f"*{SHEET_SUFFIX}"):
            sheet.unlink()
        store.rmdir()


def check_destination(folder: Path, overwrite: bool) -> set[str]:
    """Return the files of the earlier run in `folder`, or refuse to write there."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written. Choose another --out.")
    present = _files_in(folder)
    if not present:
        return set()
    try:
        own = {
            RESULT_FILE,
            *json.loads((folder / RESULT_FILE).read_text(encoding="utf-8"))["files"],
        }
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not empty and holds no run. Choose another --out.") from None
    if not overwrite:
        raise InputError(
            f"{folder} holds an earlier run. Choose another --out, or pass --overwrite."
        )
    return present & own


@contextmanager
def writing_run(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch folder, whose files move to `folder` only if the block succeeds.

    Call `check_destination` before the work. Overwriting replaces the earlier run's files, and
    leaves alone any that the user added.
    """
    folder = folder.resolve()
    # Beside or inside the destination, so that moving is a rename.
    scratch = (folder if folder.exists() else folder.parent) / f"{_OURS}{uuid4().hex[:8]}"
    scratch.mkdir(parents=True)
    try:
        yield scratch
    except BaseException:
        shutil.rmtree(scratch)
        raise
    new = _files_in(scratch)
    if not folder.exists():
        scratch.rename(folder)
        return
    # Checked again, as another run may have finished meanwhile.
    old = (
        check_destination(folder, True) if overwrite and (folder / RESULT_FILE).exists() else set()
    )
    if clashes := sorted((new & _files_in(folder)) - old):
        raise InputError(
            f"{folder / clashes[0]} is in the way, so the new run was left in {scratch}."
        )
    for name in sorted(old, key=RESULT_FILE.__ne__):
        (folder / name).unlink()
    for name in sorted(new, key=RESULT_FILE.__eq__):  # result.json last: it marks a whole run
        (folder / name).parent.mkdir(exist_ok=True)
        (scratch / name).rename(folder / name)
    shutil.rmtree(scratch)
