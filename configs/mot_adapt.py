"""Adapts the mot_small run to other MOTChallenge sequences without their labels, sized for two CPU cores.

    python -m psjax.main --config=configs/mot_adapt.py --config.data.train=mot:TRAIN \
        --config.data.target=mot:TEST --config.data.eval=mot:TEST

docs/results.md has its scores and run time.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.adapt_search()
    config.init_from = "runs/mot_small"
    config.data.train = "mot:data/mot/train"
    config.data.target = config.data.eval = "mot:data/mot/test"
    config.batch_size = 1
    config.checkpoint_every = 60
    config.optimiser.learning_rate = 5e-5
    config.adapt.update(epochs=3, epoch_steps=60, teacher_momentum=0.97)
    config.clustering.update(k1=15, k2=4)
    return config
