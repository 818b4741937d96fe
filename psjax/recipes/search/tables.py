"""The first paper's variants, and its tables with the mAP that it reports."""

from psjax.recipes.papers import Benchmark, Table, Variant


def _row(fat: str = "", dil: str = "", norm: str = "none", learned: bool = True) -> Variant:
    """`fat` and `dil` name the switches that are on. A row sets them all, so that two rows never combine."""
    parts = {"fwdl": "weighted_detection", "fgcl": "guided_confidence", "fwfu": "weighted_update"}
    fields = {f"fidelity.{field}": name in fat.split() for name, field in parts.items()}
    fields |= {f"domain.{name}": name in dil.split() for name in ("loss", "separation")}
    return fields | {"domain.norm": norm, "fidelity.learned": learned}


_FAT, _DIL = "fwdl fgcl fwfu", "loss separation"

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
    "4": _table("FAT and DIL", "baseline fat dil proposed"),
    "5": _table("Resize", "baseline,no_resize baseline proposed,no_resize proposed"),
    "6": _table("The parts of FAT", "baseline fwdl fgcl fwfu fat fixed_fidelity"),
    "7": _table("The parts of DIL", "baseline domain_loss guided_norm dil"),
    "8": _table("Instance and domain-guided normalisation", "instance_norm guided_norm"),
}
