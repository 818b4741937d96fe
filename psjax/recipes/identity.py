"""Learning identities from a table of their mean embeddings: Eq. 3 and 4 of the first paper, and OIM's queue.

Axes: R samples, L rows, E features.
"""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from input_pipeline.records import UNLABELLED
from psjax.networks.conversion import Variables
from psjax.ops import masked_mean
from psjax.ops.lookup_tables import enqueue, update_table
from psjax.recipes import health
from psjax.recipes.stage import Losses

HEAD_TERMS = ("identity", "fused_identity")

Shaping = Callable[[jax.Array], jax.Array]  # the samples' cross-entropies [R] -> their losses


def table_loss(
    features: jax.Array,
    table: jax.Array,
    rows: jax.Array,
    mask: jax.Array,
    scale: jax.Array | float,
    rivals: jax.Array | bool = True,
    shaping: Shaping | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Eq. 4 with scale = alpha / tau_id [R], and Eq. 8 with scale = 1 / tau_dom. The table [L, D] gets no gradient.

    `rivals` [R, L] are the rows that each sample is compared with, its own among them.
    Returns the loss and the accuracy.
    """
    cosines = jnp.einsum("rd,ld->rl", features, jax.lax.stop_gradient(table), precision="highest")
    logits = jnp.asarray(scale)[..., None] * cosines
    own = jnp.where(jnp.arange(len(table)) == rows[:, None], logits, 0).sum(-1)
    logits = jnp.where(rivals, logits, -1e30)
    entropies = jnp.where(mask, jax.nn.logsumexp(logits, -1) - own, 0)
    return masked_mean(shaping(entropies) if shaping else entropies, mask), health.accuracy(logits, rows, mask)


@dataclasses.dataclass(frozen=True)
class IdentityLoss:
    """The loss with its tables: `identities`, and `queue` and `queue_head` where some people have no identity.

    With a table `seen` [cameras, L], a sample is compared only with the identities that its camera has seen.
    """

    scale: float
    momentum: jax.Array | float  # or one for each sample
    queue_size: int = 0
    shaping: Shaping | None = None

    def empty_tables(self, identities: int, features: int, has_unlabelled: bool) -> Variables:
        tables = {"identities": np.zeros((max(identities, 1), features), np.float32)}
        if self.queue_size and has_unlabelled:
            tables |= {"queue": np.zeros((self.queue_size, features), np.float32), "queue_head": np.zeros((), np.int32)}
        return tables

    def with_rows(self, tables: Variables, first: int, rows: np.ndarray, room: int = 0) -> Variables:
        """Replaces the identities from `first` on. A table that is outgrown doubles, so a step seldom recompiles."""
        room = max(len(tables["identities"]) - first, room)
        room = room if len(rows) <= room else 2 * len(rows)
        padded = np.pad(rows.astype(np.float32), ((0, room - len(rows)), (0, 0)))
        return tables | {"identities": np.concatenate([tables["identities"][:first], padded])}

    def with_seen(self, tables: Variables, of_sources: np.ndarray, of_target: np.ndarray) -> Variables:
        """From which of the sources' rows each of their cameras has seen, and the same for the target's."""
        seen = np.zeros((len(of_sources) + len(of_target), len(tables["identities"])), bool)
        (cameras, rows) = of_sources.shape
        seen[:cameras, :rows], seen[cameras:, rows : rows + of_target.shape[1]] = of_sources, of_target
        return tables | {"seen": seen}

    def __call__(
        self,
        tables: Variables,
        heads: Sequence[jax.Array],
        rows: jax.Array,
        person: jax.Array,
        confidence: jax.Array | float = 1.0,
        fidelity: jax.Array | float = 1.0,
        cameras: jax.Array | None = None,
    ) -> tuple[Losses, Variables]:
        """The terms, from the tables as they were, and the tables after these samples.

        Args:
            heads: unit vectors [R, E]: the embeddings and, if there is MDIF, the fused ones. The last is written.
            rows: [R], each sample's identity, or UNLABELLED.
            person: [R], false for background and padding.
            confidence, fidelity: [R], the alpha of Eq. 4 and the eta of Eq. 3.
            cameras: [R], each sample's row of `seen`.
        """
        labelled = person & (rows != UNLABELLED)
        candidates = jnp.concatenate([tables[name] for name in ("identities", "queue") if name in tables])
        rivals: jax.Array | bool = True
        if "seen" in tables:
            queued = len(candidates) - len(tables["identities"])
            rivals = jnp.pad(tables["seen"][cameras], ((0, 0), (0, queued)), constant_values=True)
        terms = health.metrics(mean_embedding=health.mean_length(heads[-1], person))
        for name, head in zip(HEAD_TERMS, heads, strict=False):
            loss, accuracy = table_loss(head, candidates, rows, labelled, self.scale * confidence, rivals, self.shaping)
            terms |= {name: loss / len(heads)} | health.metrics(**{f"{name}_accuracy": accuracy})
        features = jax.lax.stop_gradient(heads[-1])
        new = {"identities": update_table(tables["identities"], rows, features, labelled, self.momentum, fidelity)}
        if "queue_head" in tables:
            new["queue"], new["queue_head"] = enqueue(
                tables["queue"], tables["queue_head"], features, person & ~labelled
            )
        return terms, tables | new
