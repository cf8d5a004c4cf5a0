"""How well stated errors describe real ones, and model probabilities real frequencies."""

from typing import Any, NamedTuple

import numpy as np

LEAST_COVERED, MOST_OVERSTATED, SMALL_ERROR = 0.9, 3.0, 1e-4


class Coverage(NamedTuple):
    """`answered` is the share of estimates that were reliable. The rest describes only those."""

    answered: float
    covered: float
    real: float
    stated: float
    worst: float  # in stated errors

    @classmethod
    def of(cls, misses: Any, errors: Any) -> Coverage:
        """An estimate that was refused has a miss of NaN."""
        answered = np.isfinite(np.ravel(misses))
        if not answered.any():
            return cls(0.0, *[np.nan] * 4)
        misses, errors = np.abs(np.ravel(misses))[answered], np.ravel(errors)[answered]
        real, stated = (np.sqrt(np.mean(part**2)) for part in (misses, errors))
        covered = np.mean(misses <= 1.96 * errors)
        return cls(answered.mean(), covered, real, stated, (misses / errors).max())

    @property
    def is_tight(self) -> bool:
        return self.stated <= max(MOST_OVERSTATED * self.real, SMALL_ERROR)

    def __str__(self) -> str:
        if not self.answered:
            return "0% | | | |"
        covered = f"{self.covered:.0%}"
        stated = f"{self.stated:.1e}"
        return " | ".join(
            [
                f"{self.answered:.0%}",
                covered if self.covered >= LEAST_COVERED else f"**{covered}**",
                f"{self.real:.1e}",
                stated if self.is_tight else f"**{stated}**",
                f"{self.worst:.1f}",
            ]
        )


def miscalibration(probabilities: Any, true_models: Any) -> tuple[float, float]:
    """Return two scores that are standard normal if the probabilities, by (set, model), are right.

    The first is of the model whose frequency is furthest from its mean probability. The second is
    negative if they are too sure, and positive if too timid.
    """
    happened = np.arange(probabilities.shape[1]) == np.asarray(true_models)[:, None]
    excess = (happened - probabilities).sum(0)
    excess /= np.sqrt((probabilities * (1 - probabilities)).sum(0))
    means, squares = (probabilities**2).sum(1), (probabilities**3).sum(1)
    sharpness = (probabilities[happened] - means).sum() / np.sqrt((squares - means**2).sum())
    return excess[np.abs(excess).argmax()], sharpness
