"""The first paper: train on JTA, score on PRW and CUHK-SYSU. The defaults are its settings.

    python -m psjax.main --config=configs/jta_dg.py

The variants are the authors' released code (jta_dg.py:released) and the rows of Table 4.
"""

from ml_collections import ConfigDict

from psjax import defaults

_WITHOUT_FAT = {f"fidelity.{part}": False for part in ("weighted_detection", "guided_confidence", "weighted_update")}
_WITHOUT_DIL = {"domain.loss": False, "domain.norm": "none", "domain.separation": False}

VARIANTS = {
    "released": {
        "data.jta_stride": 20,
        "schedule.warmup_from": 0.001,
        "detector.class_loss": "balanced_sigmoid",
        "identity.momentum": 0.67,
        "domain.scale": 40.0,
        "domain.momentum": 1 / 3,
        "domain.separate_background": True,
    },
    "baseline": _WITHOUT_FAT | _WITHOUT_DIL,
    "fat": _WITHOUT_DIL,
    "dil": _WITHOUT_FAT,
}


def get_config() -> ConfigDict:
    config = defaults.generalise()
    config.data.train = "jta:data/JTA"
    config.data.eval = "prw:data/PRW,cuhk_sysu:data/CUHK-SYSU"
    return config
