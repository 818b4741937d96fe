"""Adapts a one-step search run to unlabelled footage, on the people that `ready` finds. `psjax adapt` runs this.

    python -m psjax.main --config=configs/adapt_guided.py --config.init_from=runs/mot_small \
        --config.data.target=footage:my_cameras/

This recipe is psjax's own, not either paper's. docs/adapting.md says how to judge and steer it.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config, shared = defaults.adapt_search(), defaults.adapt_cameras()
    config.score_start = False
    config.data.footage_stride = 0
    config.optimiser.learning_rate = 2e-4
    config.adapt.update(guide="ready", epochs=3, epoch_steps=100, teacher_momentum=0.95)
    config.adapt.update(confident=shared.adapt.confident, doubtful=0.5)
    config.identity.update(scale=shared.identity.scale, momentum=0.9)
    config.clustering.update(k1=15, k2=4, eps=0.5, join=shared.clustering.join)
    return config
