"""OIMNet++ at its published settings for CUHK-SYSU.

    python -m psjax.main --config=configs/oimnetpp.py

docs/rivals.md has the changes for PRW, and where psjax departs from the authors' code.
"""

from ml_collections import ConfigDict

from psjax.recipes.search.rivals import published


def get_config() -> ConfigDict:
    config = published("oimnetpp")
    config.optimiser.decay_biases = True
    config.detector.anchor_sizes = (8, 16, 32)
    return config
