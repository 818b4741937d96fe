"""The first paper's variants, and its tables with the mAP that it reports."""

from psjax.recipes.config.papers import Benchmark, Table, Variant


def _row(fat: str = "", dil: str = "", norm: str = "none", learned: bool = True) -> Variant:
    """`fat` and `dil` name the switches that are on. A row sets them all, so that two rows never combine."""
    parts = {"fwdl": "weighted_detection", "fgcl": "guided_confidence", "fwfu": "weighted_update"}
    fields = {f"fidelity.{field}": name in fat.split() for name, field in parts.items()}
    fields |= {f"domain.{name}": name in dil.split() for name in ("loss", "separation")}
    network = {"detector.cascade": "single", "detector.confidence": "branch", "identity.prototype_norm": False}
    return fields | {"domain.norm": norm, "fidelity.learned": learned} | network


def _rival(own: Variant, fat: str = "", dil: str = "") -> Variant:
    """NAE, and what a system changes in it. Sizes, anchors and the optimiser stay the config's."""
    nae = {"detector.confidence": "norm", "detector.person_fraction": 0.5}
    nae |= {"identity.momentum": 0.5, "identity.adaptive_weighting": False}
    return {**_row(fat, dil, "guided" if dil else "none", learned=bool(fat)), **nae, **own}


_FAT, _DIL = "fwdl fgcl fwfu", "loss separation"
_SEQNET = {"detector.cascade": "seqnet", "detector.background_iou": 0.5}

RIVALS = {
    "hoim": _rival(
        {"detector.confidence": "tables", "detector.class_loss": "focal", "identity.score_weighting": False}
    ),
    "nae": _rival({}),
    "seqnet": _rival(_SEQNET),
    "oimnetpp": _rival(
        {"detector.confidence": "linear", "detector.background_iou": 0.5, "identity.score_weighting": False}
        | {"identity.prototype_norm": True, "identity.overlap_momentum": True}
    ),
    "coat": _rival(
        {"detector.cascade": "coat", "detector.background_iou": 0.5, "detector.person_fraction": 0.25}
        | {"identity.classifier_weight": 0.1}
    ),
}

VARIANTS = {
    "proposed": _row(_FAT, _DIL, "guided"),
    "baseline": _row(),
    "fat": _row(_FAT),
    "dil": _row(dil=_DIL, norm="guided"),
    **{part: _row(part) for part in _FAT.split()},
    "fixed_fidelity": _row(_FAT, learned=False),
    "domain_loss": _row(dil="loss"),
    "guided_norm": _row(dil="loss", norm="guided"),
    "instance_norm": _row(dil="loss", norm="instance"),
    **RIVALS,
    # In no paper.
    "seqnet_fat": _rival(_SEQNET, _FAT),
    "seqnet_dil": _rival(_SEQNET, dil=_DIL),
    "seqnet_fat_dil": _rival(_SEQNET, _FAT, _DIL),
    # These combine with any row.
    "no_resize": {"images.halve": 0.0},
    "printed": {"domain.scale": 1.0, "domain.momentum": 2 / 3},
    "released": {
        "data.jta_stride": 20,
        "schedule.warmup_from": 0.001,
        "detector.class_loss": "balanced_sigmoid",
        "identity.momentum": 0.67,
        "domain.scale": 40.0,
        "domain.momentum": 1 / 3,
        "domain.separate_background": True,
    },
}

_COLUMNS = Benchmark(("jta",), "cuhk_sysu"), Benchmark(("jta",), "prw")
_MAP = {
    "hoim": (38.5, 12.2),
    "nae": (40.8, 14.1),
    "seqnet": (62.3, 19.2),
    "oimnetpp": (66.3, 19.8),
    "coat": (61.4, 22.6),
    "proposed": (76.1, 25.5),
    "baseline": (66.7, 20.9),
    "fat": (75.8, 21.5),
    "dil": (69.3, 24.8),
    "baseline,no_resize": (62.6, 21.0),
    "proposed,no_resize": (72.3, 25.0),
    "fwdl": (75.5, 21.4),
    "fgcl": (71.2, 21.1),
    "fwfu": (71.7, 21.3),
    "fixed_fidelity": (74.4, 21.3),
    "domain_loss": (66.9, 21.1),
    "guided_norm": (69.0, 23.2),
    "instance_norm": (68.2, 22.0),
}


def _table(title: str, rows: str) -> Table:
    return Table(title, _COLUMNS, {row: _MAP[row] for row in rows.split()})


TABLES = {
    "3": _table("Other systems, trained on the same data", "hoim nae seqnet oimnetpp coat proposed"),
    "4": _table("FAT and DIL", "baseline fat dil proposed"),
    "5": _table("Resize", "baseline,no_resize baseline proposed,no_resize proposed"),
    "6": _table("The parts of FAT", "baseline fwdl fgcl fwfu fat fixed_fidelity"),
    "7": _table("The parts of DIL", "baseline domain_loss guided_norm dil"),
    "8": _table("Instance and domain-guided normalisation", "instance_norm guided_norm"),
    "modules": Table(
        "FAT and DIL in SeqNet, in no paper",
        (),
        dict.fromkeys(("seqnet", "seqnet_fat", "seqnet_dil", "seqnet_fat_dil"), ()),
    ),
}
