"""A search config's checks and its network, and the settings that a given network has."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from psjax.models.centre import has_centre
from psjax.models.model import Model
from psjax.networks.norms import NormKind
from psjax.networks.search import heads
from psjax.networks.search.domain_invariance import DomainEncoder, DomainSeparation
from psjax.networks.search.network import SearchNetwork
from psjax.networks.search.rpn import RegionProposalNetwork
from psjax.networks.search.stage import RoiStage
from psjax.recipes.checks import require
from psjax.recipes.starting_point import backbone_settings, configured_backbone, earlier_run, require_same

CHOICES = {
    "detector.confidence": ("branch", "norm"),
    "detector.class_loss": ("softmax", "balanced_sigmoid"),
    "domain.norm": ("guided", "instance", "none"),
}


def check_search(config: ConfigDict, images: int, devices: int) -> None:
    """`images` is the size of a step's whole batch."""
    require(config.images.min_size <= config.images.max_size, "images.min_size must not be above images.max_size")
    require(len(config.detector.roi_size) == 2, "detector.roi_size must be a height and a width")
    require(config.identity.embedding_size % 2 == 0, "identity.embedding_size must be even")
    require(config.backbone.width >= 4, "backbone.width must be at least 4")
    require(config.detector.background_iou <= 0.5, "detector.background_iou must not be above 0.5")
    require(images % devices == 0, f"batch_size gives {images} images a step, which {devices} devices do not divide")


def search_network(config: ConfigDict) -> SearchNetwork:
    """The first paper's network, with the parts that the config's losses need."""
    detector, fidelity, domain, norm = config.detector, config.fidelity, config.domain, NormKind()
    size, small = config.identity.embedding_size, detector.small_scales
    uses_fidelity = fidelity.weighted_detection or fidelity.guided_confidence or fidelity.weighted_update
    describer = DomainEncoder(size, norm) if domain.loss or domain.separation else None
    by_norm = detector.confidence == "norm"
    stage = RoiStage(
        detector.roi_size,
        confidence=heads.NormAwareConfidence(norm) if by_norm else heads.BranchConfidence(size, norm, small),
        regressor=heads.Projection(4, norm, small),
        embedder=heads.Projection(size, norm, small),
        separation=DomainSeparation(norm, domain.norm, describer) if describer or domain.norm != "none" else None,
        estimator=heads.FidelityEstimator(norm) if uses_fidelity and fidelity.learned else None,
    )
    anchors = detector.anchor_sizes, detector.anchor_ratios
    rpn = RegionProposalNetwork(*anchors, detector.test_candidates, detector.test_proposals)
    return SearchNetwork(configured_backbone(config, norm), rpn, (stage,))


def search_preprocessing(config: ConfigDict) -> dict[str, int]:
    return {"min_size": config.images.min_size, "max_size": config.images.max_size}


def network_settings(network: SearchNetwork) -> dict[str, Any]:
    """The config fields that its weights were trained for, with values that give this network."""
    stage = network.stages[-1]
    describes_domains = stage.separation is not None and stage.separation.describer is not None
    return backbone_settings(network.backbone) | {
        "detector.anchor_sizes": network.rpn.anchor_sizes,
        "detector.anchor_ratios": network.rpn.anchor_ratios,
        "detector.roi_size": stage.roi_size,
        "detector.confidence": "norm" if isinstance(stage.confidence, heads.NormAwareConfidence) else "branch",
        "identity.embedding_size": network.embedding_size,
        "fidelity.learned": stage.estimator is not None,
        "domain.norm": "none" if stage.separation is None else stage.separation.statistics,
        "domain.loss": describes_domains,
        "domain.separation": describes_domains,
    }


def model_settings(model: Model) -> dict[str, Any]:
    """All the config fields that a model implies."""
    rpn, sizes = model.network.rpn, {f"images.{name}": value for name, value in model.preprocessing.items()}
    counts = {"detector.test_candidates": rpn.candidates, "detector.test_proposals": rpn.proposals}
    return network_settings(model.network) | sizes | counts | {"identity.centre": has_centre(model.variables)}


def earlier_search_model(config: ConfigDict) -> Model:
    """The model of `init_from`, with the settings that may differ from its own: image sizes and proposal counts."""
    model, _ = earlier_run(config, SearchNetwork)
    require_same(network_settings(model.network), network_settings(search_network(config)))
    rpn = model.network.rpn.clone(candidates=config.detector.test_candidates, proposals=config.detector.test_proposals)
    return dataclasses.replace(model, network=model.network.clone(rpn=rpn), preprocessing=search_preprocessing(config))
