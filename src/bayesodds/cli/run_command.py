"""`bayesodds run`. Imports come in the order needed, so a faulty config is refused at once."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer import Option

from bayesodds.cli.progress import showing_progress
from bayesodds.cli.saving import Figures, Overwrite, command_line, save, save_folder
from bayesodds.errors import InputError
from bayesodds.numerics.printing import printable

if TYPE_CHECKING:
    from bayesodds.io.configs.schema import Config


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


def _work(config: Config, folder: Path, store: Path, cluster: _Cluster, figures: bool) -> Any:
    """Return a `Run`, or a config's plans with their record."""
    with showing_progress() as (progress, tell):
        cluster.join()
        from bayesodds.io.configs.experiment import run_experiment
        from bayesodds.numerics.compiling import import_while_waiting

        if config.plans:
            from bayesodds.io.configs.plans import run_plans

            return run_plans(config, folder, store, progress, tell)
        drawing = ["arviz_stats.base", "matplotlib.figure"] * figures
        import_while_waiting("arviz_base", "h5netcdf", "jinja2", *drawing)
        return run_experiment(config, folder, store, progress, tell)


def run(
    config: Annotated[Path, typer.Argument(help="A TOML file that names the data and the models.")],
    out: Annotated[
        Path | None, Option(help="The run folder. By default a new one under runs/.")
    ] = None,
    overwrite: Overwrite = False,
    figures: Figures = True,
    device: Annotated[
        str | None, Option(help="auto, cpu or gpu, in place of the config's.")
    ] = None,
    coordinator: Annotated[
        str | None, Option(help="HOST:PORT of process 0, to share surfaces and plans among hosts.")
    ] = None,
    processes: Annotated[int | None, Option(help="How many processes share them.")] = None,
    process_id: Annotated[int | None, Option(help="Which this is, from 0.")] = None,
) -> None:
    """Compare the models of a config, or plan a study of them, and write a report."""
    from bayesodds.io.configs.schema import read_config
    from bayesodds.io.runs.folders import check_destination, clear_store, fresh_folder, store_for

    asked, text = read_config(config), config.read_bytes()
    asked = asked.model_copy(update={"device": device or asked.device})
    if not process_id:
        check_destination(out or fresh_folder(config.stem), overwrite)
    store = store_for(out) if out else Path("runs", f"{config.stem}.partial")
    found = _work(
        asked, config.parent, store, _Cluster(coordinator, processes, process_id), figures
    )
    if process_id:  # the first process has every result, and writes the run
        return
    origin = {"title": config.stem, "command": command_line("run", config, device=device)}
    # The folder is chosen now, as other runs may have finished meanwhile.
    folder = out or fresh_folder(config.stem)
    if asked.plans:
        from bayesodds.planning.wording import printed
        from bayesodds.report.plan_folder import write_plans

        plans, record = found
        typer.echo(printable("\n\n".join(map(printed, plans.values()))))
        write = partial(write_plans, plans, record | origin, figures=figures, config=text)
        save_folder(write, folder, overwrite, aside=False)
        clear_store(store)
        return
    typer.echo(printable(str(found)))
    found.record |= origin
    save(found, folder, overwrite, figures, text)
    clear_store(store)
    if found.errors:
        raise InputError("\n".join(found.errors))
