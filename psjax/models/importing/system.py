"""How a foreign checkpoint is described: its network, its names, and the weights that it never uses."""

import dataclasses
import re
from collections.abc import Callable, Mapping

import numpy as np

from psjax.models.model import Model
from psjax.networks.shapes import variable_shapes
from psjax.networks.weights.filling import MisfitError, VariablePath, Weights, dotted_name, filled


@dataclasses.dataclass(frozen=True)
class System:
    """One system's checkpoints.

    Attributes:
        shell: its model without variables.
        names: the start of a variable's `dotted_name` -> the start of its name in the file. The longest that fits.
        leftovers: patterns of the names that inference never reads.
        rearranged: the weights in the shapes that psjax's layers have.
    """

    name: str
    shell: Model
    names: Mapping[str, str]
    leftovers: tuple[str, ...]
    rearranged: Callable[[Weights], Weights]

    def model(self, weights: Weights) -> Model:
        """Raises MisfitError unless every variable has its weight, and every weight is used or a known leftover."""
        with np.errstate(all="ignore"):  # `filled` refuses what is not finite
            weights = self.rearranged(weights)
        used = {name: value for name, value in weights.items() if not re.match("|".join(self.leftovers), name)}
        return dataclasses.replace(
            self.shell, variables=filled(variable_shapes(self.shell.network), used, self._name_of)
        )

    def _name_of(self, path: VariablePath) -> str:
        name = dotted_name(path)
        start = max((start for start in self.names if name.startswith(start)), key=len)
        return self.names[start] + name.removeprefix(start)


def weight(weights: Weights, name: str, *shape: int) -> np.ndarray:
    """A weight that must have this shape, in which -1 is any size above 0."""
    if name not in weights:
        raise MisfitError(f"the file has no {name}")
    found = weights[name].shape
    if len(found) != len(shape) or any(not a or b not in (a, -1) for a, b in zip(found, shape, strict=True)):
        raise MisfitError(f"{name} should have shape {shape}, and the file has {found}")
    return weights[name]
