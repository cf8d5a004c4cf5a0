"""The command line."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from bayesodds import __version__
from bayesodds.comparison.table import printable
from bayesodds.edges.proportion_command import proportion
from bayesodds.errors import BayesOddsError, InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"bayesodds {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Bayes factors for NumPyro models."""


class _Cluster(NamedTuple):
    coordinator: str | None
    processes: int | None
    process_id: int | None

    def join(self) -> None:
        if self == (None, None, None):
            return
        if None in self or self.process_id not in range(self.processes or 0):
            raise InputError("Give --coordinator, --processes and a --process-id from 0 together.")
        import jax

        try:
            # By default JAX would listen on every interface.
            jax.distributed.initialize(*self, coordinator_bind_address=self.coordinator)
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"Could not join the processes at {self.coordinator}: {error}"
            ) from error


def _run(
    path: Path, out: Path | None, overwrite: bool, device: str | None, cluster: _Cluster
) -> None:
    # Imported in the order needed, so that a faulty config is refused before JAX loads.
    from rich.console import Console
    from rich.text import Text

    from bayesodds.edges.config import read_config
    from bayesodds.edges.folders import (
        check_destination,
        clear_store,
        fresh_folder,
        store_for,
        writing_run,
    )
    from bayesodds.edges.interrupts import deferring_interrupts, quitting_on_interrupt

    config, config_text = read_config(path), path.read_bytes()
    config = config.model_copy(update={"device": device or config.device})
    if not cluster.process_id:
        check_destination(out or fresh_folder(path.stem), overwrite)
    store = store_for(out) if out else Path("runs", f"{path.stem}.partial")
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with console.status("starting") as status, quitting_on_interrupt(status.stop):
        cluster.join()
        from bayesodds.edges.experiment import run_experiment

        def progress(text: str) -> None:
            (status.update if console.is_terminal else console.print)(Text(printable(text)))

        outcome = run_experiment(
            config, path.parent, store, progress, lambda text: console.print(printable(text))
        )
    if cluster.process_id:  # the first process has every result, and writes the run
        return
    blocks = [str(outcome.comparison), outcome.answers.text(), outcome.sensitivity.text()]
    typer.echo(printable("\n\n".join(filter(None, blocks))))

    out = out or fresh_folder(path.stem)  # chosen now, as other runs may have finished meanwhile
    with deferring_interrupts() as stop_if_interrupted, writing_run(out, overwrite) as scratch:
        from bayesodds.edges.record import write_run

        write_run(outcome, config_text, scratch)
        stop_if_interrupted()
    clear_store(store)
    typer.echo(f"\nSaved in {out}")
    if outcome.answers.errors:
        raise InputError("\n".join(outcome.answers.errors))


def _command(function: Callable[..., None]) -> None:
    """Add a command whose refusals are one message, with no traceback."""

    @app.command()
    @wraps(function)
    def refusing(**options: Any) -> None:
        try:
            function(**options)
        except (BayesOddsError, OSError) as error:
            typer.echo(printable(f"Error: {error}"), err=True)
            raise typer.Exit(1) from None


def run(
    config: Annotated[Path, typer.Argument(help="A TOML file that names the data and the models.")],
    out: Annotated[
        Path | None, typer.Option(help="The run folder. By default a new one under runs/.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier run in --out.")
    ] = False,
    device: Annotated[
        str | None, typer.Option(help="auto, cpu or gpu, in place of the config's.")
    ] = None,
    coordinator: Annotated[
        str | None, typer.Option(help="HOST:PORT of process 0, to share surfaces among hosts.")
    ] = None,
    processes: Annotated[int | None, typer.Option(help="How many processes share them.")] = None,
    process_id: Annotated[int | None, typer.Option(help="Which this is, from 0.")] = None,
) -> None:
    """Compare the models of a config, print the table and write a run folder."""
    _run(config, out, overwrite, device, _Cluster(coordinator, processes, process_id))


_command(run)
_command(proportion)
