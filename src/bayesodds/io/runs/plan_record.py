"""A plan's numbers as plain JSON."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xarray import Dataset


def _of_truth(own: Dataset) -> dict[str, Any]:
    """With several fixed sizes, each chance is a list."""
    if own.kind == "fixed" and own.sizes["n"] == 1:
        own = own.squeeze("n")
    found: dict[str, Any] = {"generated": own["generated"].item()}
    for outcome in own["outcome"].values.tolist():
        one = own.sel(outcome=outcome)
        found |= {f"p_{outcome}": one["chance"].values, f"p_{outcome}_se": one["chance_se"].values}
    found |= {key: own[key].item() for key in ("mean_n", "mean_n_se", "least_n") if key in own}
    if "quantile_n" in own:
        levels = map(str, own["quantile"].values.tolist())
        found["quantile_n"] = dict(zip(levels, own["quantile_n"].values.tolist(), strict=True))
    return found


def plan_record(plan: Dataset) -> dict[str, Any]:
    """A design has the numbers of its first truth at the top, and those of each in `truths`."""
    about = {key: plan.attrs[key] for key in ("title", "kind", "summary", "runs", "seed")}
    truths = {name: plan.sel(truth=name) for name in plan["truth"].values.tolist()}
    if plan.kind == "calibration":
        chosen = plan["chosen"].values.tolist()
        recovery = {
            name: dict(zip(chosen, own["recovery"].values.tolist(), strict=True))
            for name, own in truths.items()
        }
        scalars = {key: plan[key].item() for key in ("passed", "p_value", "refused")}
        return scalars | {"recovery": recovery, "n": plan.n or None} | about
    each = {name: _of_truth(own) for name, own in truths.items()}
    sizes, names = plan["n"].values.tolist(), plan["model"].values.tolist()
    rule = {
        "n": sizes if len(sizes) > 1 else sizes[0],
        "bound": dict(zip(names, plan["bound"].values.tolist(), strict=True)),
    }
    return next(iter(each.values())) | {"truths": each} | rule | about
