"""A search config's checks and its network, and the settings that a given network has."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from psjax.models.centre import has_centre
from psjax.models.model import Model
from psjax.networks.norms import NormKind
from psjax.networks.search import heads
from psjax.networks.search.cascades import cascade
from psjax.networks.search.domain_invariance import DomainEncoder, DomainSeparation
from psjax.networks.search.network import CASCADES, SearchNetwork
from psjax.networks.search.rpn import RegionProposalNetwork
from psjax.networks.search.stage import RoiStage
from psjax.recipes.config.checks import require, require_divisible
from psjax.recipes.search.tables import RIVALS
from psjax.recipes.starting_point import backbone_settings, configured_backbone, earlier_run, require_same

_CONFIDENCES = {
    heads.BranchConfidence: "branch",
    heads.NormAwareConfidence: "norm",
    heads.LinearConfidence: "linear",
    heads.TableConfidence: "tables",
}
CHOICES = {
    "detector.cascade": CASCADES,
    "detector.confidence": tuple(_CONFIDENCES.values()),
    "detector.class_loss": ("softmax", "balanced_sigmoid", "focal"),
    "domain.norm": ("guided", "instance", "none"),
}


def check_search(config: ConfigDict, pools: int, devices: int) -> None:
    """A step takes `batch_size` images from each of the `pools`."""
    require(config.images.min_size <= config.images.max_size, "images.min_size must not be above images.max_size")
    require(len(config.detector.roi_size) == 2, "detector.roi_size must be a height and a width")
    require(config.identity.embedding_size % 2 == 0, "identity.embedding_size must be even")
    require(config.backbone.width >= 4, "backbone.width must be at least 4")
    require(config.detector.background_iou <= 0.5, "detector.background_iou must not be above 0.5")
    require(
        config.detector.confidence != "tables" or config.identity.queue_size,
        "detector.confidence=tables keeps a queue of backgrounds, so identity.queue_size must be above 0",
    )
    require(
        config.detector.cascade != "coat" or config.backbone.width % 2 == 0,
        "detector.cascade=coat needs an even backbone.width",
    )
    require_divisible("batch_size", config.batch_size, pools, devices)


def search_network(config: ConfigDict) -> SearchNetwork:
    """The network, with the parts that the config's losses need."""
    detector, fidelity, domain, norm = config.detector, config.fidelity, config.domain, NormKind()
    size, small = config.identity.embedding_size, detector.small_scales
    uses_fidelity = fidelity.weighted_detection or fidelity.guided_confidence or fidelity.weighted_update
    describer = DomainEncoder(size, norm) if domain.loss or domain.separation else None
    confidences = {
        "branch": heads.BranchConfidence(size, norm, small),
        "norm": heads.NormAwareConfidence(norm),
        "linear": heads.LinearConfidence(),
        "tables": heads.TableConfidence(config.identity.scale),
    }
    by_prototypes = heads.StandardisedProjection(size, NormKind("prototype"))
    stage = RoiStage(
        detector.roi_size,
        confidence=confidences[detector.confidence],
        regressor=heads.LinearRegressor() if detector.confidence == "linear" else heads.Projection(4, norm, small),
        embedder=by_prototypes if config.identity.prototype_norm else heads.Projection(size, norm, small),
        separation=DomainSeparation(norm, domain.norm, describer) if describer or domain.norm != "none" else None,
        estimator=heads.FidelityEstimator(norm) if uses_fidelity and fidelity.learned else None,
    )
    anchors = detector.anchor_sizes, detector.anchor_ratios
    rpn = RegionProposalNetwork(*anchors, detector.test_candidates, detector.test_proposals)
    backbone = configured_backbone(config, norm, SearchNetwork)
    return SearchNetwork(backbone, rpn, cascade(detector.cascade, stage, backbone), config.identity.score_weighting)


def search_preprocessing(config: ConfigDict) -> dict[str, int]:
    return {"min_size": config.images.min_size, "max_size": config.images.max_size}


def network_settings(network: SearchNetwork) -> dict[str, Any]:
    """The config fields that its weights were trained for, with values that give this network."""
    stage = network.stages[-1]
    assert stage.embedder is not None
    describes_domains = stage.separation is not None and stage.separation.describer is not None
    return backbone_settings(network.backbone) | {
        "detector.anchor_sizes": network.rpn.anchor_sizes,
        "detector.anchor_ratios": network.rpn.anchor_ratios,
        "detector.roi_size": stage.roi_size,
        "detector.confidence": _CONFIDENCES[type(stage.confidence)],
        "detector.cascade": network.cascade,
        "identity.embedding_size": stage.embedder.features,
        "identity.prototype_norm": isinstance(stage.embedder, heads.StandardisedProjection),
        "fidelity.learned": stage.estimator is not None,
        "domain.norm": "none" if stage.separation is None else stage.separation.statistics,
        "domain.loss": describes_domains,
        "domain.separation": describes_domains,
    }


def model_settings(model: Model) -> dict[str, Any]:
    """All the config fields that a model implies. A rival's network implies that rival's losses."""
    rpn, own = model.network.rpn, network_settings(model.network)
    rival = next((row for row in RIVALS.values() if all(own.get(f, value) == value for f, value in row.items())), {})
    own |= {f"images.{name}": model.preprocessing[name] for name in ("min_size", "max_size")}
    own |= {"detector.test_candidates": rpn.candidates, "detector.test_proposals": rpn.proposals}
    own |= {"identity.centre": has_centre(model.variables), "identity.score_weighting": model.score_weighting}
    return {**rival, **own}


def earlier_search_model(config: ConfigDict) -> Model:
    """The model of `init_from`, with the settings that may differ from its own: sizes, counts and score weighting."""
    model, _ = earlier_run(config, SearchNetwork)
    require_same(network_settings(model.network), network_settings(search_network(config)))
    rpn = model.network.rpn.clone(candidates=config.detector.test_candidates, proposals=config.detector.test_proposals)
    network = model.network.clone(rpn=rpn, score_weighting=config.identity.score_weighting)
    return dataclasses.replace(model, network=network, preprocessing=search_preprocessing(config))
