"""The training state and the one jitted, donated step."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import serialization, struct
from ml_collections import ConfigDict

from input_pipeline.batches.pipeline import Batch
from psjax.recipes.health import without_metrics
from psjax.recipes.stage import Learner, Losses, Stage
from psjax.runtime import compiling, devices
from psjax.training.optimisers import update_direction


@struct.dataclass
class TrainState:
    step: Any  # int32, within the stage
    failures: Any  # int32, non-finite steps in a row
    learner: Learner
    optimiser: Any


class Stepper:
    """Trains one stage. `program(state, batch, seed)` is the jitted step, which all seeds share."""

    def __init__(self, stage: Stage, config: ConfigDict, hardware: Sequence[Any] = ()) -> None:
        """`hardware` are the devices to train on, by default all."""
        self._stage, self._rate = stage, config.optimiser.learning_rate
        self.seed = np.asarray(jax.random.key_data(jax.random.key(config.seed)))
        self._direction = update_direction(config.optimiser, stage.decays)
        self.replicated, self.split = devices.shardings(hardware or jax.devices())
        self.program = jax.jit(
            self._step, donate_argnums=0, out_shardings=self.replicated, compiler_options=compiling.compiler_options()
        )

    def step(self, state: TrainState, batch: Batch) -> tuple[TrainState, dict[str, jax.Array]]:
        """The next state and the step's metrics."""
        return self.program(state, batch, self.seed)

    def fresh_state(self, learner: Learner, step: int = 0, failures: int = 0) -> TrainState:
        """A state on the host, with an optimiser that has seen nothing."""
        shapes = jax.eval_shape(self._direction.init, learner.variables["params"])
        optimiser = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return TrainState(np.int32(step), np.int32(failures), learner, optimiser)

    def restored_state(self, stored: dict[str, Any]) -> TrainState:
        """The inverse of `flax.serialization.to_state_dict`."""
        return serialization.from_state_dict(self.fresh_state(Learner(**stored["learner"])), stored)

    def on_devices(self, state: TrainState) -> TrainState:
        """A copy, which the step may donate."""
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self.replicated, np.array(x)), state)

    def batch_on_devices(self, batch: Batch) -> Batch:
        """From this process's share of the batch."""
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self.split, x), batch)

    def _step(self, state: TrainState, batch: Batch, seed: jax.Array) -> tuple[TrainState, dict[str, jax.Array]]:
        key = jax.random.fold_in(jax.random.wrap_key_data(seed), state.step)

        def objective(params: Any) -> tuple[jax.Array, tuple[Losses, Learner]]:
            terms, learner = self._stage.loss(_with_params(state.learner, params), batch, key)
            return jnp.stack(list(without_metrics(terms).values())).sum(), (terms, learner)

        params = state.learner.variables["params"]
        (loss, (terms, learner)), gradients = jax.value_and_grad(objective, has_aux=True)(params)
        direction, optimiser = self._direction.update(gradients, state.optimiser, params)
        rate = self._rate * self._stage.schedule.factor(state.step)
        params = jax.tree.map(lambda value, change: value - rate * change, params, direction)

        # A step with anything non-finite in it changes nothing.
        gradient_norm = optax.tree.norm(gradients)
        collections = ({**learner.variables, "params": ()}, {**learner.teacher, "params": ()})
        statistics = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(collections)])
        finite = jnp.isfinite(loss + gradient_norm) & jnp.isfinite(statistics).all()
        learner = self._stage.after_update(_with_params(learner, params), state.step)
        learner, optimiser = jax.tree.map(
            lambda new, old: jnp.where(finite, new, old), (learner, optimiser), (state.learner, state.optimiser)
        )
        failures = jnp.where(finite, 0, state.failures + 1)
        metrics = {"loss": loss, "gradient_norm": gradient_norm, "learning_rate": rate, "failures": failures}
        return TrainState(state.step + 1, failures, learner, optimiser), metrics | terms


def _with_params(learner: Learner, params: Any) -> Learner:
    return dataclasses.replace(learner, variables=learner.variables | {"params": params})
