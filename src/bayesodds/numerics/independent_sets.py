"""Sets of vertices of which no two are neighbours, to colour a graph or to eliminate together."""

import numpy as np
from jaxtyping import Bool
from scipy.sparse import csr_array

Vertices = Bool[np.ndarray, " vertex"]


def independent_set(graph: csr_array, allowed: Vertices, priority: np.ndarray) -> Vertices:
    """Return a maximal one among those `allowed`, by Luby's (1986) rounds. Low priorities go first.

    Among equals every other vertex is preferred, which halves a chain.
    """
    position = np.maximum(np.cumsum(allowed), 1)
    shuffled = np.random.default_rng(0).random(len(allowed))
    rank = np.argsort(np.lexsort((shuffled, position & -position, priority)))
    chosen, undecided, (rows, columns) = np.zeros_like(allowed), allowed.copy(), graph.nonzero()
    while undecided.any():
        live = undecided[rows] & undecided[columns]
        rows, columns, winners = rows[live], columns[live], undecided.copy()
        winners[rows[rank[columns] < rank[rows]]] = False
        chosen |= winners
        undecided &= ~winners
        undecided[rows[winners[columns]]] = False
    return chosen
