"""The embedding centre: a direction that all of a model's embeddings share, which inference takes off them.

It belongs to a model, not to its network: training neither reads nor carries it.
"""

import jax
import numpy as np

from psjax.networks.conversion import Variables
from psjax.ops import unit_vectors

_COLLECTION = "embedding_centre"


def with_centre(variables: Variables, rows: np.ndarray) -> Variables:
    """The variables, centred on the mean of those rows [N, E] that are not zero, if there are two or more."""
    written = rows[np.any(rows, axis=1)]
    return variables | {_COLLECTION: {"mean": written.mean(0)}} if len(written) > 1 else variables


def has_centre(variables: Variables) -> bool:
    return _COLLECTION in variables


def centred(embeddings: jax.Array, variables: Variables) -> jax.Array:
    """Unit vectors [..., E] without the centre, if the variables have one."""
    return unit_vectors(embeddings - variables[_COLLECTION]["mean"]) if has_centre(variables) else embeddings
