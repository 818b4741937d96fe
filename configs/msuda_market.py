"""The second paper, from CUHK03 and MSMT17 to Market-1501. The defaults are its settings.

    python -m psjax.main --config=configs/msuda_market.py

The paper has DukeMTMC as a third source, which its makers have withdrawn.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.adapt_reid()
    config.data.train = "cuhk03:data/CUHK03,msmt17:data/MSMT17"
    config.data.target = config.data.eval = "market1501:data/Market-1501"
    return config
