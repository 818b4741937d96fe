"""Re-ID for an unlabelled target from several labelled sources: the second paper, in two stages."""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.prepared import PreparedCrops
from psjax.networks.conversion import convert
from psjax.recipes.reid.adapting import Adaptation, adaptation_network
from psjax.recipes.reid.pretraining import Pretraining, pretraining_network
from psjax.recipes.reid.students import student_names, trained_networks
from psjax.recipes.stage import Learner, Stage, Variables
from psjax.recipes.starting_point import (
    branch_origins,
    earlier_run,
    pretrained_variables,
    random_variables,
    source_names,
)


def starting_point(config: ConfigDict) -> list[Variables]:
    """A network for each student."""
    students = range(len(student_names(config)))
    if not config.init_from:
        return [pretrained_variables(config, pretraining_network(config), config.seed + i) for i in students]
    network = pretraining_network(config) if config.pretrain.epochs else adaptation_network(config)
    earlier = earlier_run(config, network, "state")
    sources = earlier.info["model"]["sources"]
    learner = Learner(**earlier.items["state"]["training"]["learner"])
    networks = trained_networks(learner, len(sources) if earlier.info["stage"] == Pretraining.name else 0)
    origins = branch_origins(sources, source_names(config))
    return [convert(networks[i % len(networks)], random_variables(network, config.seed + i), origins) for i in students]


def stages(config: ConfigDict, sources: Sequence[PreparedCrops], targets: Sequence[PreparedCrops]) -> list[Stage]:
    """`config.steps` is shared between the stages in proportion to their lengths."""
    first, second = (section.epochs * section.epoch_steps for section in (config.pretrain, config.adapt))
    if config.steps:
        share = min(max(round(config.steps * first / (first + second)), 1), config.steps - bool(second)) if first else 0
        first, second = share, config.steps - share
    result: list[Stage] = [Pretraining(config, sources, first)] if first else []
    return [*result, Adaptation(config, sources, _as_one_domain(targets), second)] if second else result


def _as_one_domain(targets: Sequence[PreparedCrops]) -> PreparedCrops:
    cameras = np.concatenate([target.cameras.astype(np.int64) * len(targets) + i for i, target in enumerate(targets)])
    identities = np.concatenate([target.identities for target in targets])
    return PreparedCrops([image for target in targets for image in target.images], identities, cameras)
