"""A network's weights in the narrower type that inference reads."""

import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from psjax.networks.conversion import Variables
from psjax.ops.convolutions import int8


def for_inference(variables: Variables, dtype: str) -> Variables:
    """For a network whose backbone has this dtype. They are for no other use, and are never stored."""
    if dtype == "float32":
        return variables
    params = traverse_util.flatten_dict(variables["params"])
    for path, weights in list(params.items()):
        if path[-1] != "kernel":
            continue
        is_convolution = weights.ndim == 4 and (path[-3:][0].startswith("layer") or path[-3:-1] == ("rpn", "conv"))
        if is_convolution and dtype == "int8":
            params[path], params[*path[:-1], "steps"] = int8.rounded_kernel(np.asarray(weights))
        elif is_convolution or path[0].startswith(("encoder_layers", "decoder_layers")):
            params[path] = weights.astype(jnp.bfloat16)
    return variables | {"params": traverse_util.unflatten_dict(params)}
