"""The two factories on a grid: prior, likelihood and posterior over theta and the mode omega."""

import numpy as np
from factories_formula import EXACT_LOG_BF, MODES, SEQUENCE
from logbook import BLUE, Logbook, load_models, main

import bayesodds as bo

THETA = np.linspace(0, 1, 201)
OMEGA = list(MODES.values())
STRIP = 0.08  # omega takes only two values, so each is drawn this wide


def run(book: Logbook) -> None:
    result = bo.compare(load_models("factories").factories, SEQUENCE, index="m", method="grid")
    book.check_factor("log BF", EXACT_LOG_BF, result)

    # Each factory has its own nodes, so bring them to common ones. Rows are omega, columns theta.
    grids = [evidence.grid for evidence in result.evidence.values()]
    given_omega, likelihood = (
        np.array([np.interp(THETA, g.values["theta"], np.exp(getattr(g, part))) for g in grids])
        for part in ("log_prior", "log_likelihood")
    )
    p_omega = np.array(list(result.prior.values()))
    z = np.exp([evidence.log_z for evidence in result.evidence.values()])
    prior = p_omega[:, None] * given_omega
    posterior = prior * likelihood / (p_omega @ z)
    stages = {
        "prior": (prior, prior.sum(axis=0), p_omega),
        "likelihood": (likelihood, likelihood[0], z),  # given theta, omega does not matter
        "posterior": (posterior, posterior.sum(axis=0), list(result.probability.values())),
    }
    with book.figure("grid", 3, 3) as axes:
        for row, (stage, (joint, of_theta, of_omega)) in zip(axes, stages.items(), strict=True):
            form = "p(D | {})" if stage == "likelihood" else "p({})"
            form = "p({} | D)" if stage == "posterior" else form
            for omega, strip in zip(OMEGA, joint, strict=True):
                edges = [omega - STRIP / 2, omega + STRIP / 2]
                mesh = row[0].pcolormesh(
                    THETA, edges, [strip[1:]], vmin=0, vmax=joint.max(), rasterized=True
                )
            row[0].figure.colorbar(mesh, label=form.format("θ, ω"))
            row[0].set(xlabel="θ", ylabel="ω", ylim=(0, 1), yticks=OMEGA, title=f"joint {stage}")
            row[1].plot(THETA, of_theta, color=BLUE)
            row[1].set(xlabel="θ", ylabel=form.format("θ"), title=f"marginal {stage} of θ")
            row[2].bar_label(row[2].bar(OMEGA, of_omega, STRIP, color=BLUE), fmt="%.3g")
            row[2].set(xlabel="ω", ylabel=form.format("ω"), title=f"marginal {stage} of ω")
            row[2].set(xlim=(0, 1), xticks=OMEGA, ylim=(0, 1.15 * max(of_omega)))


if __name__ == "__main__":
    main(run)
