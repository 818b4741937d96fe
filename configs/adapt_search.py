"""Adapts a trained search run to unlabelled footage. This recipe is psjax's own, not either paper's.

    python -m psjax.main --config=configs/adapt_search.py --config.init_from=runs/jta_dg \
        --config.data.train=jta:data/JTA --config.data.target=footage:my_cameras/

The network's settings come from the `init_from` run. docs/adapting.md says how to judge and steer it.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.adapt_search()
    config.init_from = "runs/jta_dg"
    config.data.train = "jta:data/JTA"
    return config
