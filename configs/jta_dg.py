"""The first paper: train on JTA, score on PRW and CUHK-SYSU. The defaults are its settings.

    python -m psjax.main --config=configs/jta_dg.py

docs/paper-person-search.md lists its variants: the rows of the paper's tables, and the authors' released code.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.generalise()
    config.data.train = "jta:data/JTA"
    config.data.eval = "prw:data/PRW,cuhk_sysu:data/CUHK-SYSU"
    return config
