"""Adapts `ready`, a re-ID run or a two-step run to unlabelled footage or crops. `psjax adapt` runs this.

    python -m psjax.main --config=configs/adapt_cameras.py --config.data.target=footage:my_cameras/

This recipe is psjax's own, not either paper's. docs/adapting.md says how to judge and steer it.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    return defaults.adapt_cameras()
