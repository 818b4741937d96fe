"""Checkpoints of earlier formats, brought up to date as they are read. The files are never rewritten.

Format 1 stored a network's class names and fields, and left its constants in the code; they are written out here.
Its search network had one head, whose variables stood beside the backbone's.
"""

from typing import Any

from flax import traverse_util

_HEAD_MODULES = {
    "embedder": ("embedder",),
    "regressor": ("regressor",),
    "estimator": ("estimator",),
    "fusion": ("fusion",),
    "branch_confidence": ("confidence",),
    "norm_confidence": ("confidence",),
    "id_attention": ("separation", "id_attention"),
    "domain_attention": ("separation", "domain_attention"),
    "domain_describer": ("separation", "describer"),
}


def from_format_1(info: dict[str, Any], items: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A checkpoint's info.json and Orbax items, as format 2 has them."""
    old = info["model"]["network"]
    kind = {"SearchNetwork": "search", "ReidNetwork": "reid"}[old["class"]]
    parts = _search_parts(old) if kind == "search" else {"fusion": _fusion(old["fusion"])}
    network = {"version": 2, "kind": kind, "backbone": _resnet(old["backbone"])} | parts
    if kind == "search":
        flat = traverse_util.flatten_dict(items, keep_empty_nodes=True)
        # Training now takes the centre from the identity table, so a teacher has none.
        kept = (path for path in flat if path[0] == "model" or "embedding_centre" not in path)
        items = traverse_util.unflatten_dict({_in_first_stage(path): flat[path] for path in kept})
    return info | {"model": info["model"] | {"kind": kind, "network": network}}, items


def _in_first_stage(path: tuple[str, ...]) -> tuple[str, ...]:
    """Wherever a tree of the network's shape stands: in a model, a student, a teacher or an optimiser."""
    for place, name in enumerate(path):
        if name == "lookup_tables":
            return (*path[: place + 1], "stages_0", *path[place + 1 :])
        if name in _HEAD_MODULES:
            return (*path[:place], "stages_0", *_HEAD_MODULES[name], *path[place + 1 :])
    return path


def _norm(name: str, branches: int, gate_rows: int) -> dict[str, Any]:
    return {"kind": "norm", "name": name, "branches": branches, "gate_rows": gate_rows, "epsilon": 1e-5}


def _resnet(old: dict[str, Any]) -> dict[str, Any]:
    return {name: old[name] for name in ("depth", "width", "last_stride", "stem_relu")} | {
        "kind": "resnet",
        "norm": _norm(old["norm"]["name"], old["norm"]["branches"], old["norm"]["gate_rows"]),
        "pixel_mean": [0.485, 0.456, 0.406],
        "pixel_deviation": [0.229, 0.224, 0.225],
    }


def _fusion(old: dict[str, Any] | None) -> dict[str, Any] | None:
    fields = ("variant", "domains", "instances", "released")
    return old and {"kind": "mdif", "leaky_slope": 0.2} | {name: old[name] for name in fields}


def _search_parts(old: dict[str, Any]) -> dict[str, Any]:
    def part(kind: str, **fields: Any) -> dict[str, Any]:
        return {"kind": kind, "norm": _norm("bn", old["backbone"]["norm"]["branches"], 4)} | fields

    size, small = old["embedding_size"], old["small_scales"]
    describer = part("domain_encoder", features=size) if old["domain_encoder"] else None
    separation = part("domain_separation", statistics=old["domain_norm"], describer=describer, epsilon=1e-5)
    branch = part("branch_confidence", features=size, small_scales=small)
    stage = {
        "kind": "roi_stage",
        "roi_size": old["roi_size"],
        "confidence": part("norm_confidence") if old["confidence"] == "norm" else branch,
        "regressor": part("projection", features=4, small_scales=small),
        "embedder": part("projection", features=size, small_scales=small),
        "separation": separation if old["attention"] else None,
        "estimator": part("fidelity_estimator") if old["fidelity_estimator"] else None,
        "fusion": _fusion(old["fusion"]),
        "body": None,
        "sampling_ratio": 2,
        "box_weights": [10.0, 10.0, 5.0, 5.0],
        "nms_iou": 0.4,
        "min_side": 0.01,
    }
    rpn = {"kind": "rpn", "nms_iou": 0.7, "min_side": 1e-3}
    rpn |= {"anchor_sizes": old["anchor_sizes"], "anchor_ratios": old["anchor_ratios"]}
    return {"rpn": rpn | {"candidates": old["test_candidates"], "proposals": old["test_proposals"]}, "stages": [stage]}
