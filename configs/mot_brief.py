"""mot_small.py with a sixth of its training, for a quick check.

python -m psjax.main --config=mot_brief --config.data.train=mot:TRAIN --config.data.eval=mot:TEST
"""

from ml_collections import ConfigDict

from psjax.recipes.config_files import SHIPPED, load_config


def get_config() -> ConfigDict:
    config = load_config(str(SHIPPED / "mot_small.py"))
    config.steps = 300
    config.checkpoint_every = 300
    config.images.update(min_size=320, max_size=432, zoom=1.4)
    config.detector.update(anchor_sizes=(20, 33, 53, 86, 140))
    config.detector.update(train_candidates=1000, train_proposals=128, test_candidates=1000, test_proposals=48)
    config.detector.update(rois_per_image=24, roi_size=(8, 4))
    return config
