"""What a model takes off its network's embeddings: a centre that all of them share, and one camera's correction.

Both belong to a model, not to its network: training neither reads nor carries them.
"""

import jax
import numpy as np

from psjax.clustering.corrections import Correction, Part
from psjax.networks.conversion import Variables
from psjax.ops import unit_vectors

_CENTRE = "embedding_centre"
_CORRECTION = "correction"


def with_centre(variables: Variables, rows: np.ndarray) -> Variables:
    """The variables, centred on the mean of those rows [N, E] that are not zero, if there are two or more."""
    written = rows[np.any(rows, axis=1)]
    return variables | {_CENTRE: {"mean": written.mean(0)}} if len(written) > 1 else variables


def has_centre(variables: Variables) -> bool:
    return _CENTRE in variables


def centred(embeddings: jax.Array, variables: Variables) -> jax.Array:
    """Unit vectors [..., E] without the centre, and then corrected, if the variables have these."""
    if has_centre(variables):
        embeddings = unit_vectors(embeddings - variables[_CENTRE]["mean"])
    return corrected(embeddings, variables, (Part(embeddings.shape[-1]),))


def corrected(embeddings: jax.Array, variables: Variables, parts: tuple[Part, ...]) -> jax.Array:
    if _CORRECTION not in variables:
        return embeddings
    return Correction(**variables[_CORRECTION], parts=parts)(embeddings)


def as_statistics(correction: Correction) -> Variables:
    """What `Model.with_statistics` takes."""
    return {_CORRECTION: {"centre": correction.centre, "scale": correction.scale}}


def without_correction(variables: Variables) -> Variables:
    return {name: tree for name, tree in variables.items() if name != _CORRECTION}
