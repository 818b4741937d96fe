"""Re-ID for an unlabelled target from several labelled sources: the second paper, in two stages."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.batches.prepared import PreparedCrops
from psjax import defaults
from psjax.models.model import Model
from psjax.models.reid import ReidModel
from psjax.networks.reid.network import ReidNetwork
from psjax.recipes.config.checks import require, require_divisible
from psjax.recipes.data import Data
from psjax.recipes.domains import configured_norm
from psjax.recipes.recipe import Recipe, SharedStage, require_datasets
from psjax.recipes.reid import tables
from psjax.recipes.reid.adapting import Adaptation
from psjax.recipes.reid.alignment import ALIGNMENTS
from psjax.recipes.reid.losses import METRIC_LOSSES, metric_loss_names
from psjax.recipes.reid.pretraining import Pretraining
from psjax.recipes.reid.students import student_names, trained_networks
from psjax.recipes.stage import Learner, Stage
from psjax.recipes.starting_point import (
    backbone_settings,
    configured_backbone,
    earlier_run,
    pretrained_variables,
    require_same,
    source_names,
)
from psjax.runs.config import flattened

# An earlier run's norm -> the values of `norm` that can start as the same function.
_CONTINUES = {"bn": ("dsbn", "rdsbn", "bn", "bin"), "rectified": ("rdsbn",)}
_STAGE_2 = ("adapt.", "alignment.", "clustering.", "fusion.", "gate_rows", "data.target", "data.eval")  # fields

log = logging.getLogger(__name__)


class AdaptReid(Recipe):
    defaults = staticmethod(defaults.adapt_reid)
    network_class = ReidNetwork
    choices = {"framework": ("mmt", "mean_teacher", "baseline"), "norm": ("rdsbn", "dsbn", "bn", "ibn", "bin", "sn")}  # noqa: RUF012
    choices |= {"alignment.method": (*ALIGNMENTS, "none")}
    automatic = ("adapt.people",)
    variants, tables = tables.VARIANTS, tables.TABLES

    def check(self, config: ConfigDict, devices: int) -> None:
        require_datasets(config, scenes=False)
        shots, group = config.batch.shots, config.batch.norm_group
        for field in (field for field in ("batch.people", "adapt.people") if config[field]):
            require(min(config[field], shots) > 1, f"Triplets need {field} and batch.shots of 2 or more")
            require_divisible(field, config[field], shots, devices)
            crops = config[field] * shots
            require(
                crops % min(group, crops) == 0 and group > 1,
                f"batch.norm_group must be above 1 and divide {field} x batch.shots, {crops}",
            )
        require(
            config.adapt.with_sources or config.alignment.method == "none",
            "alignment.method aligns the target with the sources, so it needs adapt.with_sources",
        )
        for name in metric_loss_names(config):
            require(name in METRIC_LOSSES, f"metric_losses has {name!r}. Choose from: {', '.join(METRIC_LOSSES)}")
        require(config.pretrain.epochs or config.adapt.epochs, "Set pretrain.epochs or adapt.epochs above 0")
        require(
            config.data.target or not config.adapt.epochs,
            "data.target must name the crops to adapt to, unless adapt.epochs is 0",
        )

    def starting_point(self, config: ConfigDict) -> list[Model]:
        students = range(len(student_names(config)))
        size = {"height": config.images.height, "width": config.images.width}
        network = ReidNetwork(configured_backbone(config, configured_norm(config, rectify=False), ReidNetwork))
        if not config.init_from:
            starts = (pretrained_variables(config, network, config.seed + i) for i in students)
            return [ReidModel(network, variables, size, source_names(config)) for variables in starts]
        model, checkpoint = earlier_run(config, ReidNetwork, "state")
        require_same(backbone_settings(model.network.backbone), backbone_settings(network.backbone))
        if config.norm not in (fitting := _CONTINUES.get(name := model.network.backbone.norm.name, (name,))):
            require_same({"norm": fitting[0]}, {"norm": config.norm})
        networks = [model.variables]
        if checkpoint.info.get("stage") in (Pretraining.name, Adaptation.name):  # which may have had two students
            learner = Learner(**checkpoint.items["state"]["training"]["learner"])
            networks = trained_networks(learner, len(model.sources) * (checkpoint.info["stage"] == Pretraining.name))
            require(
                config.pretrain.epochs or len(networks) >= len(students),
                f"init_from: {config.init_from} trained one network, and MMT needs two that were trained apart. Train "
                "stage 1 with framework=mmt, set pretrain.epochs above 0, or set framework=mean_teacher",
            )
        if len(networks) < len(students):
            log.info("%s holds one network, so both students start from it.", config.init_from)
        return [dataclasses.replace(model, variables=networks[i % len(networks)], preprocessing=size) for i in students]

    def conditions(self, config: ConfigDict) -> dict[str, Any]:
        people = config.adapt.people or config.batch.people
        in_a_group = min(config.batch.norm_group / config.batch.shots, people)
        return {"number of people in a statistics group (batch.norm_group / batch.shots)": f"{in_a_group:g}"}

    def first_stage(self, config: ConfigDict) -> SharedStage | None:
        if config.steps or config.init_from or not (config.pretrain.epochs and config.adapt.epochs):
            return None
        own = {
            field: value for field, value in flattened(self.defaults().to_dict()).items() if field.startswith(_STAGE_2)
        }
        norm, students = config.norm.replace("rdsbn", "dsbn"), "mmt" if config.framework == "mmt" else "baseline"
        own |= {"norm": norm, "framework": students, "adapt.epochs": 0, "score_start": False}
        return SharedStage(f"stage_1_{norm}_{students}", own, {"pretrain.epochs": 0})

    def stages(self, config: ConfigDict, origin: Model, data: Data) -> list[Stage]:
        """`config.steps` is shared between the stages in proportion to their lengths."""
        field = (
            "adapt.people"
            if config.adapt.with_sources and config.adapt.people > config.batch.people
            else "batch.people"
        )
        for name, source in zip(source_names(config), data.sources, strict=True):
            require(
                (people := source.identities.max() + 1) >= config[field],
                f"{name} has {people} identities and a batch needs {config[field]}. "
                f"Lower {field}, or use it as data.target if it has no labels",
            )
        first, second = (section.epochs * section.epoch_steps for section in (config.pretrain, config.adapt))
        if config.steps:
            share = min(max(round(config.steps * first / (first + second)), 1), config.steps - bool(second))
            first, second = (share, config.steps - share) if first else (0, config.steps)
        result: list[Stage] = [Pretraining(config, origin, data.sources, first)] if first else []
        if second:
            result.append(Adaptation(config, origin, data.sources, _as_one_domain(data.targets), second))
        return result


def _as_one_domain(targets: Sequence[PreparedCrops]) -> PreparedCrops:
    cameras = np.concatenate([target.cameras.astype(np.int64) * len(targets) + i for i, target in enumerate(targets)])
    identities = np.concatenate([target.identities for target in targets])
    return PreparedCrops([image for target in targets for image in target.images], identities, cameras)
