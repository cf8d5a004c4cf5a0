"""Where a run is written, so that no earlier run or other file is ever lost."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from bayesodds.errors import InputError
from bayesodds.io.runs.ownership import is_as_written, own_record
from bayesodds.io.runs.records import RESULT_FILE
from bayesodds.options import EVIDENCE_SUFFIX, SHEET_SUFFIX
from bayesodds.whole_files import SCRATCH, making, scratch_in

# A digest, and for a surface its tile size.
_STORED = re.compile(
    rf"[0-9a-f]{{16,}}(-\d+{re.escape(SHEET_SUFFIX)}|{re.escape(EVIDENCE_SUFFIX)})"
)


def _first_free(folder: Path, name: str) -> Path:
    candidates = (folder / (name if n == 1 else f"{name}-{n}") for n in count(1))
    return next(path for path in candidates if not os.path.lexists(path))


def fresh_folder(name: str) -> Path:
    """Return the first of runs/NAME, runs/NAME-2, ... that is free."""
    return _first_free(Path("runs"), name)


def _files_in(folder: Path) -> set[str]:
    """A link counts as a file, and is not followed."""
    paths = (Path(at, name) for at, folders, files in os.walk(folder) for name in folders + files)
    files = (path for path in paths if path.is_symlink() or not path.is_dir())
    names = (path.relative_to(folder).as_posix() for path in files)
    return {name for name in names if not name.startswith(SCRATCH)}


def store_for(folder: Path) -> Path:
    """Return where an unfinished run keeps its surfaces and finished models."""
    folder = folder.resolve()
    return (
        folder / f"{SCRATCH}partial"
        if folder.is_dir()
        else folder.with_name(f"{folder.name}.partial")
    )


def clear_store(store: Path) -> None:
    """Remove what was stored, and the folder if it held nothing else."""
    with suppress(OSError):
        sheets = [p for p in store.iterdir() if _STORED.fullmatch(p.name) and not p.is_symlink()]
        for sheet in sheets:
            sheet.unlink()
        if sheets:
            store.rmdir()


def check_destination(folder: Path, overwrite: bool) -> tuple[set[str], bool]:
    """Return the files of any earlier run in `folder`, or refuse to write there.

    Also return whether digests prove that they are as bayesodds wrote them.
    """
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written. Choose another --out.")
    if not (present := _files_in(folder)):
        return set(), True
    if (record := own_record(folder)) is None:
        raise InputError(f"{folder} is not empty and holds no run. Choose another --out.")
    if not overwrite:
        raise InputError(
            f"{folder} holds an earlier run. Choose another --out, or pass --overwrite."
        )
    own, has_digests = present & {RESULT_FILE, *record["files"]}, "digests" in record
    for name in sorted(own, key=RESULT_FILE.__ne__):
        path = folder / name
        plain = path.is_file() and not path.is_symlink()
        if not plain or (has_digests and not is_as_written(folder, record, name)):
            raise InputError(
                f"{path} has changed since the run was written, so nothing was replaced. "
                "Move it away, or choose another --out."
            )
    return own, has_digests


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those that were made."""
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise


def _replace_run(folder: Path, scratch: Path, overwrite: bool) -> Path | None:
    """Move the new run in. Return where an earlier one was put, if it could not be deleted."""
    # Checked again, as another run may have finished meanwhile.
    replacing = overwrite and (folder / RESULT_FILE).exists()
    old, proven = check_destination(folder, True) if replacing else (set[str](), True)
    new, others = _files_in(scratch), _files_in(folder) - old
    for name in sorted(new - old):
        blocked = [part for part in Path(name).parents if part.as_posix() in others]
        for path in blocked or [Path(name)] * os.path.lexists(folder / name):
            raise InputError(f"{folder / path} is in the way.")
    aside = scratch / SCRATCH if proven else _first_free(folder, "earlier-run")
    # result.json leaves first and comes last, as it marks a whole run.
    out = [(folder / name, aside / name) for name in sorted(old, key=RESULT_FILE.__ne__)]
    _move_all(out + [(scratch / n, folder / n) for n in sorted(new, key=RESULT_FILE.__eq__)])
    for emptied in {Path(name).parent for name in old} - {Path()}:
        with suppress(OSError):
            (folder / emptied).rmdir()
    return None if proven else aside


@contextmanager
def writing_run(folder: Path, overwrite: bool) -> Iterator[tuple[Path, list[Path]]]:
    """Yield a scratch folder, whose files move to `folder` only if the block succeeds.

    Call `check_destination` before the work. Overwriting leaves alone any files that the user
    added. An earlier run that has no digests is moved and not deleted, to the place that is then
    in the list.
    """
    real, kept = folder.resolve(), list[Path]()
    # Beside or inside the destination, so that moving is a rename.
    scratch = scratch_in(real if real.exists() else real.parent)
    with making(scratch, folder):
        try:
            yield scratch, kept
        except BaseException:
            shutil.rmtree(scratch)
            raise
        if not real.exists():
            scratch.rename(real)
            return
    try:
        kept += filter(None, [_replace_run(real, scratch, overwrite)])
    except (InputError, OSError) as error:
        raise InputError(f"{error} The new run was left in {scratch}.") from error
    shutil.rmtree(scratch)
