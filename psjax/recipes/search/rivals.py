"""What the rival systems' own recipes share."""

from ml_collections import ConfigDict

from psjax import defaults
from psjax.recipes.search.tables import RIVALS


def published(system: str) -> ConfigDict:
    """The system's row of Table 3, with the sizes and the schedule that these systems use on CUHK-SYSU."""
    config = defaults.generalise()
    config.update_from_flattened_dict(RIVALS[system])
    config.data.train = config.data.eval = "cuhk_sysu:data/CUHK-SYSU"
    config.batch_size = 5
    config.images.halve = 0.0
    config.schedule.update(epochs=20, warmup_from=0.001, milestones=(16,))
    config.detector.roi_size = (14, 14)
    return config
