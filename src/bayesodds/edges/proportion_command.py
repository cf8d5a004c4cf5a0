"""`bayesodds proportion`. JAX loads only once the options and the file have been read."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from bayesodds.comparison.table import printable
from bayesodds.edges.saving import Figures, Overwrite, command_line, save
from bayesodds.errors import InputError

if TYPE_CHECKING:
    from bayesodds.edges.proportion import Proportion
    from bayesodds.edges.tables.trials import Trials

_FIGURE_FORMATS = ("png", "svg", "pdf")


class Alternative(StrEnum):
    TWO_SIDED = "two-sided"
    GREATER = "greater"
    LESS = "less"


def _counted(successes: int | None, trials: str | None) -> "Trials":
    import numpy as np

    from bayesodds.edges.tables.trials import Trials

    if successes is None or trials is None or not trials.isdecimal():
        raise InputError("Give a FILE, or both --successes and --trials as whole numbers.")
    return Trials(np.array([float(successes)]), np.array([float(trials)]), np.zeros(1, int), [])


def _pose(
    data: "Trials", shapes: tuple[float, float], null: float | None, alternative: Alternative
) -> "Proportion":
    if data.groups and null is not None:
        raise InputError("With --group, the null is one shared rate. Omit --null.")
    null = 0.5 if null is None else null
    if not 0 < null < 1:
        raise InputError(f"--null must lie between 0 and 1, not {null:g}.")
    from bayesodds.edges.proportion import Proportion
    from bayesodds.families import BetaBernoulli, PointBernoulli

    if data.groups:
        higher = {Alternative.GREATER: 0, Alternative.LESS: 1}.get(alternative)
        return Proportion(data, BetaBernoulli(*shapes), PointBernoulli(null), higher)
    bounds = {Alternative.GREATER: (null, 1.0), Alternative.LESS: (0.0, null)}.get(alternative, ())
    return Proportion(data, BetaBernoulli(*shapes, *bounds), PointBernoulli(null))


def _save_figure(test: "Proportion", path: Path, overwrite: bool) -> None:
    from bayesodds.edges.figures import images
    from bayesodds.edges.proportion_run import draw_curves

    (image,) = images(draw_curves(test), [path.suffix[1:].lower()]).values()
    with path.open("wb" if overwrite else "xb") as file:
        file.write(image)


def proportion(
    file: Annotated[Path | None, typer.Argument(help="A CSV, TSV or xlsx file.")] = None,
    column: Annotated[
        str | None, Option(help="The outcomes, or the hits of each row: a name, or a position.")
    ] = None,
    trials: Annotated[
        str | None, Option(help="The column of trials in each row. Without a FILE, their number.")
    ] = None,
    successes: Annotated[int | None, Option(help="Their number, in place of a FILE.")] = None,
    success: Annotated[str | None, Option(help="The label that counts as a success.")] = None,
    group: Annotated[
        str | None, Option(help="A column of groups, to test different rates against one.")
    ] = None,
    prior: Annotated[
        tuple[float, float], Option(metavar="A B", help="The Beta prior of a free rate.")
    ] = (1.0, 1.0),
    null: Annotated[float | None, Option(help="The rate under the null. [default: 0.5]")] = None,
    alternative: Annotated[
        Alternative,
        Option(help="Where the free rate lies from the null, or the first group from the second."),
    ] = Alternative.TWO_SIDED,
    sheet: Annotated[str | None, Option(help="Which sheet, if several are filled.")] = None,
    encoding: Annotated[str | None, Option(help="If not UTF-8, UTF-16 or Windows-1252.")] = None,
    figure: Annotated[
        Path | None, Option(help="Save robustness and sequential plots: .png, .svg or .pdf.")
    ] = None,
    out: Annotated[Path | None, Option(help="Write a run folder, with a report.")] = None,
    figures: Figures = True,
    overwrite: Overwrite = False,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Test a proportion, or whether groups share one."""
    from bayesodds.edges.strict_json import to_json
    from bayesodds.edges.tables.trials import TrialsFile

    if figure is not None and figure.suffix[1:].lower() not in _FIGURE_FORMATS:
        raise InputError("--figure must end in .png, .svg or .pdf.")
    if figure is not None and figure.exists() and not overwrite:
        raise InputError(f"{figure} exists. Choose another --figure, or pass --overwrite.")
    if out is not None:
        from bayesodds.edges.runs.folders import check_destination

        check_destination(out, overwrite)
    if file is None:
        if any(option is not None for option in (column, success, group, sheet, encoding)):
            raise InputError("Give the FILE to read.")
        data = _counted(successes, trials)
    elif successes is not None:
        raise InputError("Give a FILE or --successes, not both. For a label, use --success.")
    else:
        data = TrialsFile(file, column, trials, group, success, sheet, encoding).read()
        typer.echo(printable(data.summary), err=json)
    test = _pose(data, prior, null, alternative)
    typer.echo(to_json(test.record()) if json else test.table().text())
    if out is not None:
        from bayesodds.edges.proportion_run import as_run
        from bayesodds.edges.runs.provenance import digest

        read = {"column": column, "group": group, "success": success, "sheet": sheet}
        read |= {"encoding": encoding, "trials": trials}
        posed = {"successes": successes, "prior": prior, "null": null, "alternative": alternative}
        about = {
            "title": "Test of proportions" + (f": {file.name}" if file else ""),
            "command": command_line("proportion", file, **read, **posed),
            "inputs": {file.name: digest(file)} if file else {},
        }
        save(as_run(test, about), out, overwrite, figures)
    if figure is not None:
        _save_figure(test, figure, overwrite)
