"""Images as PyTorch's networks take them."""

import jax
import numpy as np
import torch

from psjax.networks.backbones.interface import standardise_pixels


def torch_pixels(images: np.ndarray) -> torch.Tensor:
    """uint8 [N, H, W, 3] -> standardised [N, 3, H, W]."""
    return torch.tensor(np.array(standardise_pixels(jax.numpy.asarray(images)))).permute(0, 3, 1, 2)
