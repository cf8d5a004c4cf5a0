"""The command line."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from bayesodds import __version__
from bayesodds.cli import plan_commands
from bayesodds.cli.folder_commands import init, list_runs, show
from bayesodds.cli.process import prepare_process
from bayesodds.cli.proportion_command import proportion
from bayesodds.cli.run_command import run
from bayesodds.cli.standard_commands import command_for
from bayesodds.errors import BayesOddsError
from bayesodds.io.plan_requests import PLANS
from bayesodds.io.standard import REQUESTS
from bayesodds.numerics.printing import printable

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
    """Bayes factors for standard tests and for NumPyro models."""
    prepare_process()


def _command(name: str, function: Callable[..., None]) -> None:
    """Add a command whose refusals are one message, with no traceback."""

    @app.command(name)
    @wraps(function)
    def refusing(**options: Any) -> None:
        try:
            function(**options)
        except (BayesOddsError, OSError) as error:
            message = str(error)
            if isinstance(error, OSError) and error.filename:
                message = f"{error.filename}: {error.strerror}."
            typer.echo(printable(f"Error: {message}"), err=True)
            raise typer.Exit(1) from None


_command("init", init)
_command("run", run)
_command("proportion", proportion)
for _name, _kind in REQUESTS.items():
    _command(_name, command_for(_name, _kind))
for _name, _plan in PLANS.items():
    _command(_name, plan_commands.command_for(_name, _plan))
_command("list", list_runs)
_command("show", show)
