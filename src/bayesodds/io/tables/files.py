"""Open a data file with the reader for its format, which its first bytes tell."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from bayesodds.errors import InputError
from bayesodds.io.tables import workbooks
from bayesodds.io.tables.options import Reading
from bayesodds.io.tables.source import Source

MAX_FILE_BYTES = 200_000_000
_OPTION = re.compile(rf"`({'|'.join(f.name for f in fields(Reading))}|success)(?: ([^`]*))?`")


def _text(content: bytes, encoding: str | None) -> Source:
    from bs4 import UnicodeDammit

    usual = ["utf-8", "windows-1252", "latin-1"]  # the last takes any bytes, so none is guessed
    text = (
        content.decode(encoding)
        if encoding
        else UnicodeDammit(content or b" ", user_encodings=usual).unicode_markup or ""
    )
    if re.search("[\x00\x80-\x84\x86-\x9f]", text):
        raise UnicodeError("it holds control codes")
    return Source(text.replace("\ufeff", "").encode())


def _named(names: list[str], rows: Any) -> Iterator[tuple[int, Any]]:
    return ((line, enumerate(values)) for line, values in enumerate(chain([names], rows)))


def _parquet(content: bytes) -> Source:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(io.BytesIO(content))
    if file.metadata.num_rows * file.metadata.num_columns > workbooks.MAX_CELLS:
        raise InputError(f"it is over the limit of {workbooks.MAX_CELLS:,} cells.")
    table = file.read()

    def rows() -> Iterator[tuple[Any, ...]]:
        for batch in table.to_batches(1000):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    return Source(grid=lambda: _named(table.column_names, rows()))


def _spss_or_stata(content: bytes, encoding: str | None) -> Source:
    """Values that the file declares missing come as None."""
    import pyreadstat

    read = pyreadstat.read_sav if content.startswith(b"$FL") else pyreadstat.read_dta
    data, about = read(io.BytesIO(content), encoding=encoding, output_format="dict")
    labels = dict(enumerate(about.variable_value_labels.get(name, {}) for name in data))
    return Source(
        grid=lambda: _named([*data], zip(*data.values(), strict=True)), value_labels=labels
    )


def _open(content: bytes, suffix: str, reading: Reading) -> Source:
    if content.startswith(b"PK\x03\x04"):
        archive = ZipFile(io.BytesIO(content))
        if sum(part.file_size for part in archive.infolist()) > 5 * MAX_FILE_BYTES:
            raise InputError(f"the workbook unpacks to over {5 * MAX_FILE_BYTES:,} bytes.")
        if "content.xml" not in archive.namelist():
            return workbooks.chosen_sheet(workbooks.xlsx_sheets(content), reading.sheet)
        with archive.open("content.xml") as xml:
            return workbooks.chosen_sheet(workbooks.ods_sheets(xml), reading.sheet)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        return workbooks.chosen_sheet(workbooks.xls_sheets(content), reading.sheet)
    if content.startswith(b"$FL") or suffix == ".dta":
        return _spss_or_stata(content, reading.encoding)
    return (
        _parquet(content) if content.startswith(b"PAR1\x15") else _text(content, reading.encoding)
    )


def read_file(path: Path, reading: Reading) -> Source:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes.")
    content = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and the like, which are not read
            source = _open(content, path.suffix.lower(), reading)
    except InputError, ImportError, MemoryError:
        raise
    except Exception as error:  # each reader has errors of its own for a spoilt file
        raise InputError(
            f"it is damaged, locked or in a format that is not read ({error}). "
            "If it is text, name the encoding with `encoding NAME`."
        ) from error
    source.quote = '"' if reading.quote is None else reading.quote
    source.decimal = reading.decimal or "."
    return source


@contextmanager
def blaming_file(path: Path, reading: Reading) -> Iterator[None]:
    """Make a refusal name the file, and name options as the user would type them."""

    def spelt(found: re.Match[str]) -> str:
        name, value = found.groups()
        earlier = getattr(reading, name) if value and name in ("skip", "keep") else None
        return reading.spell(name, f"{earlier},{value}" if earlier else value)

    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{path}: {_OPTION.sub(spelt, str(error))}") from error
