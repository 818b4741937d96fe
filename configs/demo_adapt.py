"""Adapts the demo's run to foggy cameras without their labels, and scores it on new people there.

    python -m psjax.main --config=configs/demo.py
    python -m psjax.main --config=configs/demo_adapt.py

docs/results.md has its scores and run time.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.adapt_search()
    config.init_from = "runs/demo"
    config.data.render = "scenes:data/demo/scenes,fog_scenes:data/demo/fog_scenes"
    config.data.train = "jta:data/demo/scenes"
    config.data.target = config.data.eval = "jta:data/demo/fog_scenes"
    config.data.jta_stride = 5
    config.checkpoint_every = 200
    config.optimiser.learning_rate = 5e-4
    config.adapt.update(epochs=6, epoch_steps=100, teacher_momentum=0.98)
    config.clustering.update(k1=10, k2=3)
    return config
