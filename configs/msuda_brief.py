"""The second paper's method at a size for which a table of several seeds fits on a CPU: ResNet-10 at 128x64.

    launch/table.sh msuda_brief "bn dsbn rdsbn rdsbn_mdif" --config.data.train=SOURCES \
        --config.data.target=TARGET --config.data.eval=TARGET

docs/results.md has its scores and run time.
"""

from ml_collections import ConfigDict

from psjax.recipes.config_files import SHIPPED, load_config


def get_config() -> ConfigDict:
    config = load_config(str(SHIPPED / "msuda_small.py"))
    config.checkpoint_every = 1500
    config.score_start = False
    config.backbone.update(depth=10, freeze_stem=False)  # the stem's gate trains too
    config.batch.update(people=4, shots=3, norm_group=12)
    config.pretrain.update(epochs=15, milestones=(13,))
    config.adapt.update(epochs=5, epoch_steps=300)
    return config
