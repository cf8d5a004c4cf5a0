"""`bayesodds proportion`. JAX loads only once the options and the file have been read."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from bayesodds.cli.reading_flags import reads_a_file
from bayesodds.cli.saving import Figures, Overwrite, command_line, save
from bayesodds.errors import InputError
from bayesodds.io.tables.options import Reading
from bayesodds.numerics.printing import printable
from bayesodds.whole_files import write_files

if TYPE_CHECKING:
    from bayesodds.io.tables.trials import Trials
    from bayesodds.report.proportion import Proportion

_FIGURE_FORMATS = ("png", "svg", "pdf")


class Alternative(StrEnum):
    TWO_SIDED = "two-sided"
    GREATER = "greater"
    LESS = "less"


def _counted(successes: int | None, trials: str | None) -> Trials:
    import numpy as np

    from bayesodds.io.tables.trials import Trials

    if successes is None or trials is None or not trials.isdecimal():
        raise InputError("Give a FILE, or both --successes and --trials as whole numbers.")
    return Trials(np.array([float(successes)]), np.array([float(trials)]), np.zeros(1, int), [])


def _pose(
    data: Trials, shapes: tuple[float, float], null: float | None, alternative: Alternative
) -> Proportion:
    if data.groups and null is not None:
        raise InputError("With --group, the null is one shared rate. Omit --null.")
    null = 0.5 if null is None else null
    if not 0 < null < 1:
        raise InputError(f"--null must lie between 0 and 1, not {null:g}.")
    from bayesodds.families import BetaBernoulli, PointBernoulli
    from bayesodds.report.proportion import Proportion

    if data.groups:
        higher = {Alternative.GREATER: 0, Alternative.LESS: 1}.get(alternative)
        return Proportion(data, BetaBernoulli(*shapes), PointBernoulli(null), higher)
    bounds = {Alternative.GREATER: (null, 1.0), Alternative.LESS: (0.0, null)}.get(alternative, ())
    return Proportion(data, BetaBernoulli(*shapes, *bounds), PointBernoulli(null))


def _check_figure(path: Path, overwrite: bool) -> None:
    if path.suffix[1:].lower() not in _FIGURE_FORMATS:
        raise InputError("--figure must end in .png, .svg or .pdf.")
    if (path.exists() or path.is_symlink()) and not overwrite:
        raise InputError(f"{path} exists. Choose another --figure, or pass --overwrite.")


def _save_figure(test: Proportion, path: Path, overwrite: bool, sequential: bool) -> None:
    from bayesodds.report.figures import images
    from bayesodds.report.proportion_run import draw_curves

    (image,) = images(draw_curves(test, sequential), [path.suffix[1:].lower()]).values()
    _check_figure(path, overwrite)  # again, as the run may have put a file there
    write_files(path.parent, {path.name: image})


@reads_a_file
def proportion(
    file: Annotated[
        Path | None, typer.Argument(help="A table: text, a workbook, SPSS, Stata or Parquet.")
    ] = None,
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
    sequential: Annotated[
        bool,
        Option(
            "--sequential",
            help="Add the curve of the Bayes factor as the rows come in. It takes them to be in "
            "time order, and discloses each row's outcome.",
        ),
    ] = False,
    figure: Annotated[Path | None, Option(help="Save the curves: .png, .svg or .pdf.")] = None,
    out: Annotated[Path | None, Option(help="Write a run folder, with a report.")] = None,
    figures: Figures = True,
    overwrite: Overwrite = False,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    *,
    reading: Reading,
) -> None:
    """Test a proportion, or whether groups share one."""
    from bayesodds.io.strict_json import to_json
    from bayesodds.io.tables.trials import TrialsFile

    if figure is not None:
        _check_figure(figure, overwrite)
    if sequential and out is None and figure is None:
        raise InputError("--sequential adds a curve to --out or --figure. Give one of them.")
    if out is not None:
        from bayesodds.io.runs.folders import check_destination

        check_destination(out, overwrite)
    if file is None:
        if sequential or (column, success, group, reading) != (None, None, None, Reading()):
            raise InputError("Give the FILE to read.")
        data = _counted(successes, trials)
    elif successes is not None:
        raise InputError("Give a FILE or --successes, not both. For a label, use --success.")
    else:
        data = TrialsFile(file, column, trials, group, success, reading).read()
        typer.echo(printable(data.summary), err=json)
    test = _pose(data, prior, null, alternative)
    typer.echo(to_json(test.record()) if json else test.table().text())
    if out is not None:
        from bayesodds.io.runs.provenance import digest
        from bayesodds.report.proportion_run import as_run

        read = {"column": column, "group": group, "success": success, "trials": trials}
        posed = {"successes": successes, "prior": prior, "null": null, "alternative": alternative}
        about = {
            "title": "Test of proportions" + (f": {file.name}" if file else ""),
            "command": command_line(
                "proportion", file, **read, **vars(reading), **posed, sequential=sequential
            ),
            "inputs": {file.name: digest(file)} if file else {},
        }
        save(as_run(test, about, sequential), out, overwrite, figures)
    if figure is not None:
        _save_figure(test, figure, overwrite, sequential)
