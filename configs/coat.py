"""COAT at its published settings for CUHK-SYSU.

    python -m psjax.main --config=configs/coat.py

docs/rivals.md has the changes for PRW, and where psjax departs from the authors' code.
"""

from ml_collections import ConfigDict

from psjax.recipes.search.rivals import published


def get_config() -> ConfigDict:
    config = published("coat")
    config.batch_size = 3
    config.optimiser.decay_biases = True
    config.schedule.update(epochs=14, milestones=(11,))
    return config
