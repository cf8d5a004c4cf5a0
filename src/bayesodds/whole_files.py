"""Write files so that a failure, such as a full disk, leaves nothing behind."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from uuid import uuid4

SCRATCH = ".bayesodds-"  # how the names of our working files and folders begin


def scratch_in(folder: Path) -> Path:
    return folder / f"{SCRATCH}{uuid4().hex[:8]}"


@contextmanager
def making(folder: Path, blamed: Path) -> Iterator[None]:
    """Make the folder. If the block fails, remove what was made, and name `blamed` in the error."""
    made = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException as error:
        for path in made:
            with suppress(OSError):
                path.rmdir()
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, str(blamed)) from error
        raise


def write_files(folder: Path, contents: dict[str, bytes]) -> None:
    """Write all of these files or none. A link of the same name is replaced, and not followed."""
    drafts = {name: scratch_in(folder) for name in contents}
    with making(folder, folder / next(iter(contents))):
        try:
            for name, draft in drafts.items():
                draft.write_bytes(contents[name])
            for name, draft in drafts.items():
                draft.replace(folder / name)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
