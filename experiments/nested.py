"""One shared rate beats a rate per group, although the full model finds one group apart."""

import tomllib

import numpy as np
import truth
from logbook import BLUE, ROOT, VERMILION, Logbook, load_models, main

import bayesodds as bo


def run(book: Logbook) -> None:
    data = tomllib.loads((ROOT / "configs/nested.toml").read_text(encoding="utf-8"))["data"]
    successes, trials, file = np.array(data["successes"]), data["trials"], load_models("nested")
    result = bo.compare({"shared": file.shared_rate, "per_group": file.rate_per_group}, data)
    # The binomial coefficients are the same in both models, so they cancel.
    shared = truth.log_evidence(successes.sum(), trials * len(successes), 1, 1)
    per_group = truth.log_evidence(successes, trials, 1, 1).sum()
    book.check_factor("log BF, shared : per group", shared - per_group, result)

    def lead_of_last(rates: np.ndarray) -> np.ndarray:
        return rates[..., -1] - rates[..., :-1].mean(axis=-1)

    rates = result.average("rates").by_model
    lead = result.average(lambda draws: lead_of_last(draws["rates"]), name="last group's lead")
    full, exact = lead.by_model["per_group"], lead_of_last((successes + 1) / (trials + 2))
    book.log(lead)
    book.check("last group's lead in the full model", exact, full.mean, full.mean_se)

    with book.figure("estimates", 1, 2) as (left, right):
        groups, own = np.arange(len(successes)), rates["per_group"]
        ends = np.array([own.hdi_at((group,)) for group in groups]).T
        left.axhspan(*rates["shared"].hdi_at((0,)), color=BLUE, alpha=0.3, label="shared")
        margins = np.abs(ends - own.mean)
        left.errorbar(groups + 1, own.mean, margins, fmt="o", color=VERMILION, label="per group")
        left.set(xlabel="group", ylabel="rate, with its 95% HDI", xticks=groups + 1)
        left.set_title(f"BF(shared : per group) = {result.bayes_factor(*rates).value:,.0f}")
        left.legend(frameon=False, loc="upper left")
        bo.plots.averaged(full, right)
        right.set(xlabel="last group's rate minus the others' mean", title="the full model alone")


if __name__ == "__main__":
    main(run)
