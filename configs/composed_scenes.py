"""The first paper's method on scenes composed of real crops, sized so that a table of several seeds fits on a CPU.

    launch/table.sh composed_scenes 4

docs/results.md says how the scenes are made, and has the scores and the run time.
"""

from ml_collections import ConfigDict

from psjax import defaults


def get_config() -> ConfigDict:
    config = defaults.generalise()
    config.data.train = "coco:data/composed/train.json"
    config.data.eval = "coco:data/composed/test.json"
    config.steps = 1000
    config.backbone.depth = 10
    config.images.update(min_size=128, max_size=320, colour=0.2)
    config.optimiser.update(name="adamw", learning_rate=5e-4, weight_decay=0.01)
    config.schedule.update(epochs=10, warmup_epochs=0.4, milestones=(8,))  # tenths of the steps
    config.detector.update(anchor_sizes=(72,), anchor_ratios=(2.4,), anchors_per_image=32)
    config.detector.update(train_candidates=64, train_proposals=32, test_candidates=64, test_proposals=16)
    config.detector.update(rois_per_image=16, background_iou=0.4, roi_size=(8, 4))
    config.detector.update(small_scales=False, box_weight=3.0)
    return config
