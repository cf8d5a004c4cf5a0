"""Tell the files that bayesodds wrote from all others, by the digests in result.json."""

import hashlib
import json
from pathlib import Path
from typing import Any

from bayesodds.io.runs.records import FORMAT_VERSION, RESULT_FILE
from bayesodds.io.strict_json import to_json


def _of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_record(record: dict[str, Any]) -> str:
    """Digest all that result.json says, but for its own digest."""
    others = {name: digest for name, digest in record["digests"].items() if name != RESULT_FILE}
    text = json.dumps(record | {"digests": others}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def sealed(folder: Path, record: dict[str, Any]) -> dict[str, Any]:
    """Return the record, which must be plain JSON, with the digests of its files and of itself."""
    record = record | {"digests": {name: _of_file(folder / name) for name in record["files"]}}
    record["digests"][RESULT_FILE] = _of_record(record)
    return record


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Write result.json, last of a run's files, with the digests of them all."""
    text = to_json(sealed(folder, json.loads(to_json(record))), indent=2, ensure_ascii=False)
    # A file's name may hold bytes that are not text.
    (folder / RESULT_FILE).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def is_as_written(folder: Path, record: dict[str, Any], name: str) -> bool:
    found = _of_record(record) if name == RESULT_FILE else _of_file(folder / name)
    return bool(record["digests"].get(name) == found)


def own_record(folder: Path) -> dict[str, Any] | None:
    """Return result.json, unless it is another program's, damaged, or a link to elsewhere."""
    path = folder / RESULT_FILE
    if path.is_symlink() or not path.is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        shapes = {"models": dict, "bayes_factors": list, "files": list, "versions": dict}
        ours = (
            all(isinstance(record[key], kind) for key, kind in shapes.items())
            and record["format_version"] <= FORMAT_VERSION
            and "bayesodds" in record["versions"]
            and all(isinstance(name, str) for name in record["files"])
            and isinstance(record.get("digests", {}), dict)
        )
    except ValueError, LookupError, TypeError, RecursionError:
        return None
    return record if ours else None
