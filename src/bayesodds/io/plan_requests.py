"""What a plan is asked. The fields are both a command's options and a config's keys.

Importing this is free of JAX.
"""

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bayesodds.errors import InputError
from bayesodds.io.standard.request import numbers_in

if TYPE_CHECKING:
    from xarray import Dataset

_PASSED_ON = (
    *("alternative", "interval", "paired", "one_sample", "kappa"),
    *("rate", "null", "groups", "predictors"),
)
_SCALES = {"anova": "fixed_scale", "regression": "covariate_scale"}


def _whole(text: str, form: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"n must be {form}, not {text!r}.") from None


@dataclass(kw_only=True)
class Plan:
    """The options of `design` and `calibration` alike."""

    n: Annotated[str | None, Option(help="The size. With groups, that of each.")] = None
    effect: Annotated[
        float | None,
        Option(
            help="The true effect: Cohen's d or f, a correlation, a log odds ratio or a rate. "
            "[default: drawn from the test's prior]"
        ),
    ] = None
    effect_sd: Annotated[
        float | None, Option(help="Draw the true effect from a normal design prior this wide.")
    ] = None
    pilot: Annotated[
        float | None,
        Option(help="A pilot study's t, r or successes. The effect comes from its posterior."),
    ] = None
    pilot_n: Annotated[str | None, Option(help="The pilot's size, or N1,N2 for two groups.")] = None
    alternative: Annotated[str | None, Option(help="two-sided, greater or less.")] = None
    interval: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="An interval as the null.")
    ] = None
    scale: Annotated[float | None, Option(help="The scale of the analysis prior.")] = None
    location: Annotated[float | None, Option(help="Its centre. [default: 0]")] = None
    df: Annotated[
        float | None, Option(help="Its degrees of freedom: 1 is Cauchy, and inf is normal.")
    ] = None
    paired: Annotated[bool, Option("--paired", help="ttest: n counts pairs.")] = False
    one_sample: Annotated[bool, Option("--one-sample", help="ttest: one sample.")] = False
    kappa: Annotated[float | None, Option(help="correlation: the prior's width.")] = None
    groups: Annotated[int | None, Option(help="anova: how many there are.")] = None
    predictors: Annotated[int | None, Option(help="regression: how many there are.")] = None
    rate: Annotated[float | None, Option(help="ab-test: the first group's true rate.")] = None
    null: Annotated[float | None, Option(help="proportion: the rate under the null.")] = None
    prior: Annotated[
        tuple[float, float] | None, Option(metavar="A B", help="proportion: the Beta prior.")
    ] = None
    runs: Annotated[int | None, Option(help="How many studies to simulate.")] = None

    def given(self) -> dict[str, Any]:
        return {f.name: v for f in fields(self) if (v := getattr(self, f.name)) is not f.default}

    def _options(self, test: Any) -> dict[str, Any]:
        """Return the test's own options. It refuses those that are another's."""
        from bayesodds.standard.effect import Prior

        given = self.given()
        options = {name: given[name] for name in (*_PASSED_ON, "prior") if name in given}
        shape = {name: given[name] for name in Prior._fields if name in given}
        if test not in ("ttest", "ab-test"):
            return options | {_SCALES.get(test, k) if k == "scale" else k: shape[k] for k in shape}
        if self.prior is not None:
            raise InputError(f"The prior of {test} is set by scale, location and df.")
        default = Prior() if test == "ttest" else Prior(0.0, 1.0, math.inf)
        return options | {"prior": default._replace(**shape)}

    def _pilot(self, test: Any, options: dict[str, Any]) -> Any:
        import bayesodds as bo
        from bayesodds.planning.studies import rate_models

        if self.pilot is None or self.pilot_n is None or self.effect is not None:
            raise InputError("Give pilot and pilot_n together, and then no effect.")
        sizes: Any = numbers_in("pilot_n", self.pilot_n)

        def taken(*names: str) -> dict[str, Any]:
            return {name: options[name] for name in names if name in options}

        if test == "ttest" and (self.paired or self.one_sample) == (len(sizes) == 1):
            n = sizes[0] if len(sizes) == 1 else tuple(sizes)
            return bo.ttest(t=self.pilot, n=n, **taken("alternative", "prior", "interval"))
        if test == "correlation" and len(sizes) == 1:
            return bo.correlation(r=self.pilot, n=sizes[0], **taken("alternative", "kappa"))
        if test == "proportion" and len(sizes) == 1:
            models = rate_models(**taken("null", "prior", "alternative"))
            return bo.compare(models, {"successes": self.pilot, "trials": sizes[0]})
        raise InputError(
            "A pilot is a t, an r or a count of successes. Its pilot_n is N1,N2 for a t test of "
            "two samples, and otherwise one number."
        )

    def arguments(self, models: Any) -> dict[str, Any]:
        """Return the arguments of the Python call, for a test's name or for models."""
        from bayesodds.numerics.inputs import one_number
        from bayesodds.standard.effect import Prior

        test = models.replace("_", "-") if isinstance(models, str) else None
        found = self._options(test) | ({} if self.runs is None else {"runs": self.runs})
        if self.pilot is not None or self.pilot_n is not None:
            found["truth"] = self._pilot(test, found)
        if self.effect_sd is None:
            return found | {"effect": self.effect}
        if self.effect is None:
            raise InputError("effect_sd needs effect, the centre of the design prior.")
        spread = one_number("effect_sd", self.effect_sd, 0, 1e6)
        return found | {"effect": Prior(self.effect, spread, math.inf)}

    def answer(self, models: Any, **others: Any) -> Dataset:
        raise NotImplementedError


@dataclass(kw_only=True)
class Design(Plan):
    """Before a study: the chances of compelling, inconclusive and misleading evidence."""

    n: Annotated[
        str | None,
        Option(
            help="The size; with groups, that of each. 20,40,60 is several fixed sizes, and "
            "20:200 a sequential design with its first look and greatest size."
        ),
    ] = None
    step: Annotated[int | None, Option(help="From one look to the next. [default: 1]")] = None
    fixed: Annotated[
        bool, Option("--fixed", help="Take the range in --n as fixed sizes, and not as looks.")
    ] = False
    bound: Annotated[
        float | None, Option(help="The Bayes factor past which evidence compels. [default: 10]")
    ] = None
    null_bound: Annotated[
        float | None, Option(help="That in favour of the null, if it differs. inf is none.")
    ] = None
    power: Annotated[
        float | None, Option(help="Find the least n at which compelling evidence has this chance.")
    ] = None

    def _sizes(self) -> dict[str, Any]:
        form = "a whole number, several as in 20,40,60, or FIRST:LAST"
        if ":" not in (self.n or ""):
            if self.step is not None or self.fixed:
                raise InputError("step and fixed need a range, such as 20:200, as n.")
            return {"n": self.n and [_whole(part, form) for part in self.n.split(",")]}
        first, last = (_whole(part, form) for part in str(self.n).split(":", 1))
        step = 1 if self.step is None else self.step
        if first >= last or step < 1:
            raise InputError("In FIRST:LAST the first must be the smaller, and step 1 or more.")
        from bayesodds.planning.rules import MAX_SIZES

        if last - first > step * (MAX_SIZES - 1):
            raise InputError(f"That is over {MAX_SIZES:,} sizes. Give a larger step.")
        return {"n": [*range(first, last, step), last], "sequential": not self.fixed}

    def answer(self, models: Any, **others: Any) -> Dataset:
        sizes = self._sizes()
        from bayesodds.planning.api import BOUND, design

        bound: Any = BOUND if self.bound is None else self.bound
        if self.null_bound is not None:
            names = ("alternative", "null") if isinstance(models, str) else models
            bound = dict.fromkeys(names, bound) | {"null": self.null_bound}
        given = self.arguments(models) | others
        return design(models, bound=bound, power=self.power, **sizes, **given)


@dataclass(kw_only=True)
class Calibration(Plan):
    """Check by simulation that posterior model probabilities match the true frequencies."""

    def answer(self, models: Any, **others: Any) -> Dataset:
        n = None if self.n is None else _whole(self.n, "one whole number")
        from bayesodds.planning.api import calibration

        return calibration(models, n, **self.arguments(models) | others)


PLANS: dict[str, type[Plan]] = {"design": Design, "calibration": Calibration}
