"""A network as plain JSON values and back, so that a checkpoint rebuilds its network without a config.

`PARTS` is the stored format: each part's kind, and every field that shapes its variables or changes its outputs.
Changing a kind or a field's meaning needs a new VERSION and a step in migrations.py. A new field needs only an entry
in `added`, with the value that keeps stored networks as they are.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from psjax.networks.backbones.catalogue import BACKBONES
from psjax.networks.backbones.interface import RUNNING_FIELDS
from psjax.networks.detr import Detr
from psjax.networks.mdif import Fusion
from psjax.networks.norms import NormKind
from psjax.networks.reid.colour import ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.search import domain_invariance, heads
from psjax.networks.search.network import SearchNetwork
from psjax.networks.search.rpn import RegionProposalNetwork
from psjax.networks.search.stage import RoiStage
from psjax.networks.search.transformer import PatchTransformer

VERSION = 2


@dataclasses.dataclass(frozen=True)
class Part:
    cls: type
    fields: str  # separated by spaces
    added: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def stored(self) -> list[str]:
        return [*self.fields.split(), *self.added]


PARTS = {
    "norm": Part(
        NormKind,
        "name branches gate_rows epsilon",
        added={"gate_gain": 1.0, "gate_epsilon": 1e-5, "unbiased_gate": False},
    ),
    "mdif": Part(Fusion, "variant domains instances released leaky_slope"),
    "reid": Part(ReidNetwork, "backbone fusion", added={"layer4": True, "stripes": 1, "colour": None}),
    "colour_histograms": Part(ColourHistograms, "norm weight stripes bins chroma spread", added={"own_share": 0.0}),
    "detr": Part(Detr, "backbone width hidden_width heads encoder_layers decoder_layers slots classes epsilon"),
    "search": Part(SearchNetwork, "backbone rpn stages", added={"score_weighting": True}),
    "rpn": Part(RegionProposalNetwork, "anchor_sizes anchor_ratios candidates proposals nms_iou min_side"),
    "roi_stage": Part(
        RoiStage,
        "roi_size confidence regressor embedder separation estimator fusion body sampling_ratio box_weights nms_iou "
        "min_side",
    ),
    "projection": Part(heads.Projection, "features norm small_scales"),
    "standardised_projection": Part(heads.StandardisedProjection, "features norm"),
    "linear_regressor": Part(heads.LinearRegressor, ""),
    "linear_confidence": Part(heads.LinearConfidence, ""),
    "table_confidence": Part(heads.TableConfidence, "scale"),
    "patch_transformer": Part(PatchTransformer, "embeds patches heads epsilon"),
    "branch_confidence": Part(heads.BranchConfidence, "features norm small_scales"),
    "norm_confidence": Part(heads.NormAwareConfidence, "norm"),
    "fidelity_estimator": Part(heads.FidelityEstimator, "norm"),
    "domain_separation": Part(
        domain_invariance.DomainSeparation,
        "norm statistics describer epsilon",
        added={"least_variation": 0.0, "deviation_offset": 0.0},
    ),
    "domain_encoder": Part(domain_invariance.DomainEncoder, "features norm"),
}


def all_parts() -> dict[str, Part]:
    """PARTS, and every backbone with all its fields but those of the machine."""
    parts = dict(PARTS)
    for kind, backbone in BACKBONES.items():
        left_out = {*RUNNING_FIELDS, *backbone.added_fields}
        fields = " ".join(name for name in backbone.field_names() if name not in left_out)
        parts[kind] = Part(backbone, fields, backbone.added_fields)
    return parts


def to_spec(network: Any) -> dict[str, Any]:
    return {"version": VERSION} | _stored(network)


def from_spec(spec: dict[str, Any]) -> Any:
    """The inverse of `to_spec`. Raises ValueError for a spec with anything that this release does not know."""
    if spec["version"] != VERSION:
        raise ValueError(f"its network has version {spec['version']}")
    return _built({name: value for name, value in spec.items() if name != "version"})


def _stored(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_stored(each) for each in value]
    if not dataclasses.is_dataclass(value):
        return value
    kind, part = {part.cls: (kind, part) for kind, part in all_parts().items()}[type(value)]
    return {"kind": kind} | {name: _stored(getattr(value, name)) for name in part.stored}


def _built(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_built, value))
    if not isinstance(value, dict):
        return value
    part = all_parts().get(value["kind"])
    if part is None:
        raise ValueError(f"its network has a part of kind {value['kind']!r}")
    fields = {**part.added, **{name: _built(each) for name, each in value.items() if name != "kind"}}
    if odd := fields.keys() ^ part.stored:
        raise ValueError(f"its {value['kind']} differs in the field {min(odd)!r}")
    return part.cls(**fields)
