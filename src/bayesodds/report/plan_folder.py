"""Write a design analysis, a calibration or both as a run folder."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesodds.errors import InputError
from bayesodds.io.runs.draw_files import write_tree
from bayesodds.io.runs.folders import check_destination, writing_run
from bayesodds.io.runs.ownership import write_record
from bayesodds.io.runs.plan_record import plan_record
from bayesodds.io.runs.provenance import made_with
from bayesodds.io.runs.records import CONFIG_FILE, FORMAT_VERSION, REPORT_FILE
from bayesodds.numerics.turns import taking_turns
from bayesodds.planning import wording
from bayesodds.report.page import Picture, filled, shown_config

if TYPE_CHECKING:
    from xarray import Dataset


def _images(plan: Dataset) -> dict[str, bytes]:
    from bayesodds.report import figures, plan_plots

    if plan.kind == "calibration":
        figure = figures.panels([partial(plan_plots.reliability, plan)], (4.6, 4.4))
    else:
        each = (partial(plan_plots.design, plan, truth) for truth in plan["truth"].values)
        figure = figures.panels(each, (4.4, 3.4))
    return figures.images(figure, ("svg", "png"))


def write_plans(
    plans: dict[str, Dataset],
    record: dict[str, Any],
    folder: Path,
    figures: bool,
    config: bytes | None = None,
) -> None:
    """Fill an empty folder. `plans` are named "design" and "calibration"."""
    files, pictures = {} if config is None else {CONFIG_FILE: config}, {}
    for name, plan in plans.items():
        write_tree(folder / f"{name}.nc", plan)
        if figures:
            files |= {f"{name}.{suffix}": image for suffix, image in _images(plan).items()}
            pictures[name, None] = Picture(files[f"{name}.svg"], name)
    record = {
        "format_version": FORMAT_VERSION,
        "title": next(iter(plans.values())).title,
        **{name: plan_record(plan) for name, plan in plans.items()},
        "printed": "\n\n".join(map(wording.printed, plans.values())),
        "models": {},
        "bayes_factors": [],
        **made_with(),
        **record,
        "files": [*(f"{name}.nc" for name in plans), *files, REPORT_FILE],
    }
    shown = {"record": record, "pictures": pictures, "config": shown_config(config)}
    files[REPORT_FILE] = filled("plan.html", plans=plans, wording=wording, **shown).encode()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    write_record(folder, record)


def save_plan(
    folder: str | PathLike[str], *plans: Dataset, figures: bool = True, overwrite: bool = False
) -> Path:
    """Store a result of `design`, of `calibration`, or one of each. Return the report's path.

    The options are those of `save_run`.
    """
    names = {"fixed": "design", "sequential": "design", "calibration": "calibration"}
    named = {names.get(getattr(p, "attrs", {}).get("kind", ""), ""): p for p in plans}
    if "" in named or not 0 < len(named) == len(plans):
        raise InputError("Give the folder, then a result of design, of calibration, or of each.")
    check_destination(folder := Path(folder), overwrite)
    with taking_turns(), writing_run(folder, overwrite) as (scratch, _):
        write_plans(named, {}, scratch, figures)
    return folder / REPORT_FILE
