"""The second paper, from Market-1501 and CUHK03 to MSMT17. The defaults are its settings.

    python -m psjax.main --config=configs/msuda_msmt.py

The paper has DukeMTMC as a third source, which its makers have withdrawn.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.adapt_reid()
    config.data.train = "market1501:data/Market-1501,cuhk03:data/CUHK03"
    config.data.target = config.data.eval = "msmt17:data/MSMT17"
    return config
