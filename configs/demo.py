"""The full first method on a small rendered world, from random weights: no data or download is needed.

    python -m psjax.main --config=configs/demo.py

docs/results.md has its scores and run time.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.generalise()
    config.data.render = "scenes:data/demo/scenes"
    config.data.train = config.data.eval = "jta:data/demo/scenes"
    config.data.jta_stride = 5
    config.score_start = True
    config.checkpoint_every = 200
    config.backbone.update(depth=10, width=16, weights="", freeze_stem=False)
    config.images.update(min_size=192, max_size=320, colour=0.2)
    config.optimiser.update(name="adamw", learning_rate=0.002, weight_decay=0.01)
    config.schedule.update(epochs=8, warmup_epochs=0.3, milestones=(7,))
    config.detector.update(anchor_sizes=(40, 56, 76), anchor_ratios=(2.5,), anchors_per_image=64)
    config.detector.update(train_candidates=256, train_proposals=64, test_candidates=256, test_proposals=32)
    config.detector.update(rois_per_image=32, person_fraction=0.5, background_iou=0.4, roi_size=(8, 4))
    config.identity.embedding_size = 128
    config.domain.loss_weight = 1.0  # each of its 53 sequences is seen only 80 times
    return config
