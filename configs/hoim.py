"""HOIM at its published settings for CUHK-SYSU.

    python -m psjax.main --config=configs/hoim.py

docs/rivals.md has the changes for PRW, and where psjax departs from the authors' code.
"""

from ml_collections import ConfigDict

from psjax.recipes.search.rivals import published


def get_config() -> ConfigDict:
    config = published("hoim")
    config.schedule.epochs = 22
    config.detector.rpn_beta = 0.0
    return config
