"""The full second method, MMT included, on rendered crops: two labelled styles and a foggy, unlabelled one.

    python -m psjax.main --config=configs/demo_reid.py

docs/results.md has its scores and run time.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.adapt_reid()
    config.data.render = ",".join(f"{style}_crops:data/demo/{style}_crops" for style in ("street", "park", "fog"))
    config.data.train = "market1501:data/demo/street_crops,market1501:data/demo/park_crops"
    config.data.target = config.data.eval = "market1501:data/demo/fog_crops"
    config.checkpoint_every = 200
    config.backbone.update(depth=10, width=16, weights="")
    config.images.update(height=64, width=32, pad=3)
    config.optimiser.learning_rate = 0.002
    config.pretrain.update(epochs=6, epoch_steps=50, warmup_epochs=0.5, milestones=(5,))
    config.adapt.update(epochs=6, epoch_steps=50, teacher_momentum=0.97)
    config.clustering.update(k1=15, k2=4)
    return config
