"""The second method on real crops, sized for two CPU cores: ResNet-18 at 128x64, one network and its mean teacher.

    python -m psjax.main --config=configs/msuda_small.py --config.data.train=SOURCES \
        --config.data.target=TARGET --config.data.eval=TARGET
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.adapt_reid()
    config.data.train = "cuhk03:data/CUHK03,crops:data/CUHK01"
    config.data.target = config.data.eval = "market1501:data/Market-1501"
    config.framework = "mean_teacher"
    config.checkpoint_every = 200
    config.backbone.update(depth=18, last_stride=2, freeze_stem=True)
    config.images.update(height=128, width=64, pad=5, colour=0.2)
    config.pretrain.update(epochs=8, epoch_steps=100, warmup_epochs=0.5, milestones=(7,))
    config.adapt.update(epochs=6, epoch_steps=70, source_shots=1, teacher_momentum=0.98)
    config.clustering.update(k1=15, k2=4)
    return config
