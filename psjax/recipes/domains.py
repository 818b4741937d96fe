"""What the adaptation recipes do to a network: add domain branches and MDIF."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from psjax.networks.backbones.interface import Backbone
from psjax.networks.editing import with_each, with_each_backbone
from psjax.networks.mdif import Fusion
from psjax.networks.norms import NormKind
from psjax.recipes.starting_point import source_names


def configured_norm(config: ConfigDict, rectify: bool = True) -> NormKind:
    """The kind that `config.norm` names. Without `rectify`, RDSBN is still DSBN."""
    if config.norm not in ("dsbn", "rdsbn"):
        return NormKind(config.norm)
    name = "rectified" if config.norm == "rdsbn" and rectify else "bn"
    kind = NormKind(name, 1 + len(source_names(config)), config.gate_rows)
    if config.get("released_norms"):
        return dataclasses.replace(kind, epsilon=1e-9, gate_gain=1.0, unbiased_gate=True)
    return kind


def configured_fusion(config: ConfigDict, domains: int, instances: int) -> Fusion | None:
    variant = config.fusion.variant
    return None if variant == "none" else Fusion(variant, domains, instances, config.fusion.released)


def with_domains(network: Any, norm: NormKind, fusion: Fusion | None) -> Any:
    """The network with this norm in its backbones, as many branches in its other norms, and this MDIF on its result."""

    def renormed(backbone: Backbone) -> Backbone:  # with the constants that its weights were trained for
        gated = backbone.norm if backbone.norm.name == "rectified" else norm
        gate = {name: getattr(gated, name) for name in ("gate_gain", "gate_epsilon", "unbiased_gate")}
        return backbone.clone(norm=dataclasses.replace(norm, epsilon=backbone.norm.epsilon, **gate))

    network = with_each(network, NormKind, lambda old: dataclasses.replace(old, branches=norm.branches))
    return with_each_backbone(network, renormed).with_fusion(fusion)


def with_sources(network: Any, config: ConfigDict, instances: int) -> Any:
    """The network with RDSBN and MDIF, as configured, if there are sources; else with one branch and no MDIF."""
    own, domains = network.backbone.norm, 1 + len(source_names(config))
    if domains == 1:
        return with_domains(network, dataclasses.replace(own, branches=1), None)
    norm = configured_norm(config) if own.name in ("bn", "rectified") else dataclasses.replace(own, branches=domains)
    return with_domains(network, norm, configured_fusion(config, domains, instances))
