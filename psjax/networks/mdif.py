"""Multi-domain information fusion: Eq. 6-11 of the adaptation paper, in closed form.

The graph has Q instances and one agent for each of D domains. The agents are fully connected, and in the second
layer each instance is joined to its domain's agent. An instance then has degree 2 and an agent Q + D, so no
adjacency matrix is needed. Axes: N samples, G groups of the layout, C channels.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from psjax.networks.layers import dense
from psjax.networks.norms import Layout
from psjax.ops import unit_vectors

VARIANTS = ("weighted_agent", "mean_agent", "intra_connections", "instance_graph", "no_agent")

_OUTSIDE = -1e30


class Fusion(nn.Module):
    """[N, C] -> [N, C], at first the identity. Running agents are kept in `agent_nodes`.

    Attributes:
        variant: a row of Table 4, or no_agent, which leaves a residual two-layer perceptron.
        domains: D.
        instances: Q. Inference uses the same, so a result never depends on its batch.
        released: add biases and leave out the second layer's activation, as the public code does.
    """

    variant: str
    domains: int
    instances: int
    released: bool = False
    leaky_slope: float = 0.2

    @nn.compact
    def __call__(self, x: jax.Array, layout: Layout) -> jax.Array:
        first = dense(x.shape[-1], "first", self.released)
        second = dense(x.shape[-1], "second", self.released, nn.initializers.zeros)
        valid = jnp.ones(len(x), bool) if layout.valid is None else layout.valid

        def hidden(nodes: jax.Array) -> jax.Array:
            return nn.leaky_relu(first(nodes), self.leaky_slope)

        if self.variant == "instance_graph":
            # At inference each sample is a graph of its own.
            adjacency = _cosine_adjacency(x, valid) if layout.train else jnp.eye(len(x))
            gathered = adjacency @ hidden(adjacency @ x)
        elif self.variant == "no_agent":
            gathered = hidden(x) / 2
        else:
            domain = np.repeat(layout.domains, len(x) // len(layout.domains))
            member = (np.arange(self.domains)[:, None] == domain) & valid  # [D, N]
            agents, means = self._agents(x, member, layout)
            agent_degree = self.instances + self.domains
            edge = (2 * agent_degree) ** -0.5  # Eq. 9 between an instance and its agent
            if self.variant == "intra_connections":
                own = hidden(x / 2 + edge * agents[domain])
                of_agent = hidden(agents.sum(0) / agent_degree + edge * self.instances * means)[domain]
            else:
                own, of_agent = hidden(x), hidden(agents.mean(0))
            gathered = own / 2 + edge * of_agent
        residual = second(gathered)
        return x + (residual if self.released else nn.leaky_relu(residual, self.leaky_slope))  # Eq. 10, 11

    def _agents(self, x: jax.Array, member: jax.Array, layout: Layout) -> tuple[jax.Array, jax.Array]:
        """Each domain's agent (Eq. 6) and plain mean, [D, C]: the batch's in training, else running (Eq. 7)."""
        scores = jnp.zeros(len(x))
        if self.variant != "mean_agent":
            scores = dense(1, "scorer", use_bias=False, init=nn.initializers.zeros)(x)[:, 0]
        present = member.any(1, keepdims=True)
        nodes = []
        for name, logits in (("agents", scores), ("means", jnp.zeros(len(x)))):
            running = self.variable("agent_nodes", name, jnp.zeros, (self.domains, x.shape[-1]))
            value = running.value
            if layout.train:
                value = jnp.where(present, nn.softmax(jnp.where(member, logits, _OUTSIDE)) @ x, value)
                if not self.is_initializing():
                    running.value += layout.momentum * (value - running.value)
            nodes.append(value)
        return nodes[0], nodes[1]


def _cosine_adjacency(x: jax.Array, valid: jax.Array) -> jax.Array:
    """Eq. 9 for edges weighted by cosine similarity, where that is positive: [N, N]."""
    unit = unit_vectors(x) * valid[:, None]
    adjacency = jnp.where(jnp.eye(len(x), dtype=bool), 1, nn.relu(unit @ unit.T))
    scale = jax.lax.rsqrt(adjacency.sum(1))
    return scale[:, None] * adjacency * scale
