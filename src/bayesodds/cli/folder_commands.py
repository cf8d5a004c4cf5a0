"""`bayesodds init`, `list` and `show`."""

from pathlib import Path
from typing import Annotated

import typer

from bayesodds.errors import InputError
from bayesodds.numerics.printing import printable
from bayesodds.whole_files import write_files

_STARTER = ("experiment.toml", "models.py", "data.csv")


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path(),
) -> None:
    """Write a commented config, models and data to start from."""
    import shlex
    from importlib.resources import files

    for path in (folder / name for name in _STARTER):
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists, so nothing was written. Name another folder.")
    starter = files(__package__).joinpath("starter")
    write_files(folder, {name: starter.joinpath(name).read_bytes() for name in _STARTER})
    command = shlex.join(["bayesodds", "run", str(folder / _STARTER[0])])
    typer.echo(printable(f"Wrote {', '.join(_STARTER)}. Next:\n  {command}"))


def list_runs(
    folder: Annotated[Path, typer.Argument(help="The folder that holds them.")] = Path("runs"),
) -> None:
    """List stored runs."""
    from bayesodds.io.runs.records import runs_in

    typer.echo(runs_in(folder).text())


def show(
    run: Annotated[Path, typer.Argument(help="A run folder, or the name of one under runs/.")],
    json: Annotated[bool, typer.Option("--json", help="Print its result.json.")] = False,
) -> None:
    """Print the results of a stored run."""
    from bayesodds.io.runs.records import REPORT_FILE, plans_in, read_record

    folder = "runs" / run if not run.exists() and ("runs" / run).exists() else run
    record = read_record(folder)
    if json:
        from bayesodds.io.strict_json import to_json

        typer.echo(to_json(record, indent=2))
        return
    blocks = [record.get("printed")]
    if not plans_in(record):
        from bayesodds.io.runs.loading import load_run

        loaded = load_run(folder)
        blocks = [loaded.comparison.verdict, record.get("data"), str(loaded)]
        blocks += [f"Not computed. {error}" for error in loaded.errors]
    report = folder / REPORT_FILE
    blocks.append(f"The report is {report}" * report.is_file())
    typer.echo(printable("\n\n".join(filter(None, blocks))))
