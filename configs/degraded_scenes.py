"""The first paper's method on rendered scenes with blurred and dark people, scored on an unseen style.

    launch/table.sh degraded_scenes 4 --seeds 0 1 2 3 4

It needs no data or download. docs/results.md has its scores and run time.
"""

from ml_collections import ConfigDict

from psjax.recipes.config_files import SHIPPED, load_config


def get_config() -> ConfigDict:
    config = load_config(str(SHIPPED / "demo.py"))
    config.data.render = "degraded_scenes:data/demo/degraded_scenes"
    config.data.train = "coco:data/demo/degraded_scenes/train.json"
    config.data.eval = "coco:data/demo/degraded_scenes/test.json"
    config.score_start = False
    config.checkpoint_every = 1000
    config.images.update(min_size=144, max_size=240)
    config.schedule.update(epochs=5, milestones=(4,))
    config.detector.update(anchor_sizes=(38, 52), anchors_per_image=32)
    config.detector.update(train_candidates=128, train_proposals=48, test_candidates=128, test_proposals=16)
    config.detector.update(rois_per_image=24)
    return config
