"""`bayesodds design` and `bayesodds calibration`, made from the fields of their requests."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from bayesodds.cli.progress import showing_progress
from bayesodds.cli.saving import Figures, Overwrite, command_line, save_folder
from bayesodds.io.plan_requests import Plan
from bayesodds.numerics.printing import printable


def _shared(
    test: Annotated[
        str,
        typer.Argument(help="ttest, correlation, anova, regression, ab-test or proportion."),
    ],
    *,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    device: Annotated[str, Option(help="auto, cpu or gpu.")] = "auto",
    out: Annotated[
        Path | None,
        Option(help="Write a run folder, with a report. A stopped run then carries on."),
    ] = None,
    figures: Figures = True,
    overwrite: Overwrite = False,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    name: str,
    request: Plan,
) -> None:
    from bayesodds.io.runs.folders import check_destination, clear_store, store_for

    if out is not None:
        check_destination(out, overwrite)
    store = out and store_for(out)
    with showing_progress() as (progress, _):
        plan = request.answer(test, seed=seed, device=device, store=store, progress=progress)
    from bayesodds.io.runs.plan_record import plan_record
    from bayesodds.io.strict_json import to_json
    from bayesodds.planning.wording import printed

    typer.echo(to_json(plan_record(plan)) if json else printable(printed(plan)))
    if out is not None and store is not None:
        from bayesodds.report.plan_folder import write_plans

        record = {"command": command_line(name, None, test, **request.given(), seed=seed or None)}
        save_folder(partial(write_plans, {name: plan}, record, figures=figures), out, overwrite)
        clear_store(store)


def command_for(name: str, kind: type[Plan]) -> Callable[..., None]:
    own, (test, *shared, _, _) = signature(kind).parameters, signature(_shared).parameters.values()

    def command(**options: Any) -> None:
        request = kind(**{key: options.pop(key) for key in own})
        _shared(**options, name=name, request=request)

    parameters = [test, *own.values(), *shared]
    command.__doc__ = kind.__doc__
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    vars(command)["__signature__"] = signature(_shared).replace(parameters=parameters)
    return command
