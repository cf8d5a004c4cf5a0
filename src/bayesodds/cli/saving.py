"""What the commands that store a run share."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayesodds.numerics.printing import printable

if TYPE_CHECKING:
    from bayesodds.io.runs.run import Run

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the earlier output.")]
Figures = Annotated[bool, typer.Option(help="Draw the figures of the run folder.")]


def command_line(command: str, file: Path | None, *arguments: str, **options: Any) -> str:
    """Return the command as typed in the file's folder. A shared report must not tell its path."""
    words = ["bayesodds", command]
    if file is not None:
        words.append("./" * file.name.startswith("-") + file.name)
    words += arguments
    for key, value in options.items():
        name = key.replace("_", "-")
        for one in value if isinstance(value, list) else [value]:  # a list repeats its option
            if one is True:
                words.append(f"--{name}")
            elif one is not None and one is not False:
                words += [f"--{name}", *map(str, one if isinstance(one, tuple) else [one])]
    return shlex.join(words)


def save(
    run: Run, folder: Path, overwrite: bool, figures: bool, config: bytes | None = None
) -> None:
    def write(scratch: Path) -> None:
        from bayesodds.report.run_folder import write_run

        write_run(run, scratch, figures, config)

    save_folder(write, folder, overwrite, aside=config is None)


def save_folder(
    write: Callable[[Path], None], folder: Path, overwrite: bool, aside: bool = True
) -> None:
    """`write` fills an empty folder. With `aside`, the news of it goes to standard error."""
    from bayesodds.cli.interrupts import deferring_interrupts
    from bayesodds.io.runs.folders import writing_run
    from bayesodds.io.runs.records import REPORT_FILE

    writing = writing_run(folder, overwrite)
    with deferring_interrupts() as stop_if_interrupted, writing as (scratch, kept):
        write(scratch)
        stop_if_interrupted()
    told = f"\nSaved in {folder}. The report is {folder / REPORT_FILE}"
    for place in kept:
        told += f"\nThe earlier run could not be checked for your edits, so it is kept in {place}"
    typer.echo(printable(told), err=aside)
