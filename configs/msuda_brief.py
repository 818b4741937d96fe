"""msuda_small.py with an eighth of its work, so that a table of several seeds fits on a CPU.

    launch/table.sh msuda_brief "bn dsbn rdsbn rdsbn_mdif" --seeds 0 1 2 --config.data.train=SOURCES \
        --config.data.target=TARGET --config.data.eval=TARGET

docs/results.md has its scores and run time.
"""

from ml_collections import ConfigDict

from psjax.recipes.config_files import SHIPPED, load_config


def get_config() -> ConfigDict:
    config = load_config(str(SHIPPED / "msuda_small.py"))
    config.score_start = False
    config.images.update(height=96, width=48, pad=4)
    config.batch.people = 4
    config.pretrain.update(epochs=3, milestones=())
    config.adapt.update(epochs=2, epoch_steps=60)
    return config
