"""A command for each ready-made test, made from the fields of its request."""

from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from bayesodds.cli.reading_flags import reads_a_file
from bayesodds.cli.saving import Figures, Overwrite, command_line, save
from bayesodds.errors import InputError, UnreliableError, prefixed
from bayesodds.io.standard.request import Request
from bayesodds.io.tables.options import Reading
from bayesodds.numerics.printing import printable

if TYPE_CHECKING:
    from bayesodds.comparison.result import Comparison

_LOOKS = 100
_MOST_LISTED = 256


def _record(found: Comparison) -> dict[str, Any]:
    from bayesodds.sensitivity.curve import main_pair

    assert found.about is not None
    factor, null = found.bayes_factor(*main_pair(found).evidence), found.names[len(found.names) - 1]
    factors = {name: found.bayes_factor(name, null) for name in found.leading(_MOST_LISTED)}
    return {
        "test": found.about.title,
        "alternative": factor.first,
        "null": factor.second,
        "log_bf": factor.log,
        "se": factor.se,
        "verdict": found.verdict,
        "models": {
            name: {"log_bf": one.log, "se": one.se, "probability": found.probability[name]}
            for name, one in factors.items()
        },
        "inclusion": {
            name: {"log_bf": f.log, "se": f.se} for name, f in found.inclusions().items()
        },
        "effects": {name: estimate._asdict() for name, estimate in found.effects().items()},
        "notes": found.about.notes,
    }


def _shared(
    file: Annotated[
        Path | None, typer.Argument(help="A table: text, a workbook, SPSS, Stata or Parquet.")
    ] = None,
    *,
    sequential: Annotated[
        bool,
        Option(
            "--sequential",
            help="Add the curve of the Bayes factor as the rows come in. It takes them to be in "
            "time order, and can disclose single rows.",
        ),
    ] = False,
    out: Annotated[Path | None, Option(help="Write a run folder, with a report.")] = None,
    figures: Figures = True,
    overwrite: Overwrite = False,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    reading: Reading,
    name: str,
    request: Request,
) -> None:
    if sequential and out is None:
        raise InputError("--sequential adds a curve to the report. Give --out too.")
    if sequential and not request.has_rows:
        raise InputError(f"{name} adds its rows up, so it has no --sequential. Python's call has.")
    if out is not None:
        from bayesodds.io.runs.folders import check_destination

        check_destination(out, overwrite)
    found = request.answer(file, reading)
    from bayesodds.io.runs.run import Run
    from bayesodds.io.strict_json import to_json

    run = Run(found)
    typer.echo(to_json(_record(found)) if json else printable(f"{run}\n\n{found.verdict}"))
    if out is None:
        return
    from bayesodds.io.runs.provenance import digest
    from bayesodds.sensitivity import api
    from bayesodds.sensitivity.curve import main_pair

    run.add_robustness()
    if sequential:
        try:
            with prefixed("sequential: "):
                run.add_surface("sequential", api.sequential(main_pair(found), looks=_LOOKS))
        except (InputError, UnreliableError) as error:  # it must not cost the rest
            run.errors.append(str(error))
    given = {f.name: v for f in fields(request) if (v := getattr(request, f.name)) != f.default}
    words = [given.pop(argument) for argument in request.arguments]
    run.record = {
        "command": command_line(
            name, file, *words, **given, **vars(reading), sequential=sequential
        ),
        "inputs": {file.name: digest(file)} if file else {},
    }
    save(run, out, overwrite, figures)
    if run.errors:
        raise InputError("\n".join(run.errors))


def command_for(name: str, kind: type[Request]) -> Callable[..., None]:
    own, (file, *shared, _, _) = signature(kind).parameters, signature(_shared).parameters.values()

    def command(**options: Any) -> None:
        given = {key: options.pop(key) for key in own}
        request = kind(**{key: value for key, value in given.items() if value not in ([], ())})
        _shared(**options, name=name, request=request)

    if kind.arguments:  # what follows the file is required, so the file is too
        file = file.replace(default=Parameter.empty)
    parameters = [file, *own.values(), *shared]
    command.__doc__ = kind.__doc__
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    vars(command)["__signature__"] = signature(_shared).replace(parameters=parameters)
    return reads_a_file(command)
