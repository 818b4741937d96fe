"""The full first method on a few hundred real MOTChallenge frames, sized for two CPU cores.

    python -m psjax.main --config=configs/mot_small.py --config.data.train=mot:TRAIN --config.data.eval=mot:TEST

docs/results.md has its scores and run time.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.generalise()
    config.data.train = "mot:data/mot/train"
    config.data.eval = "mot:data/mot/test"
    config.batch_size = 2
    config.checkpoint_every = 250
    config.backbone.depth = 18
    config.images.update(min_size=384, max_size=640, zoom=1.6, colour=0.25)
    # SGD barely moves the RPN in so few steps.
    config.optimiser.update(name="adamw", learning_rate=2e-4, weight_decay=0.01)
    config.schedule.update(epochs=8, warmup_epochs=0.4, milestones=(6,))
    config.detector.update(anchor_sizes=(24, 40, 64, 104, 168), anchor_ratios=(2.0, 3.0))
    config.detector.update(train_candidates=2000, train_proposals=256, test_candidates=2000, test_proposals=100)
    config.detector.update(rois_per_image=32, person_fraction=0.5, background_iou=0.4, roi_size=(12, 6))
    config.detector.update(small_scales=False, box_weight=3.0)
    config.identity.centre = True  # so few identities leave all embeddings in a narrow cone
    return config
