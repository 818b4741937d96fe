"""The second paper's variants, and its tables with the mAP that it reports."""

from psjax.defaults import RELEASED_REID
from psjax.recipes.config.papers import Benchmark, Table, Variant


def _row(framework: str, norm: str, fusion: str = "none", alignment: str = "none", sources: bool = True) -> Variant:
    """A row sets every switch, so that two rows never combine."""
    fields = {"framework": framework, "norm": norm, "fusion.variant": fusion, "alignment.method": alignment}
    return fields | {"adapt.with_sources": sources}


VARIANTS = {
    "proposed": _row("mmt", "rdsbn", "weighted_agent"),
    **{norm: _row("baseline", norm) for norm in ("bn", "bin", "ibn", "sn", "dsbn", "rdsbn")},
    **{f"{norm}_mdif": _row("baseline", norm, "weighted_agent") for norm in ("bn", "dsbn", "rdsbn")},
    **{graph: _row("baseline", "bn", graph) for graph in ("instance_graph", "mean_agent", "intra_connections")},
    "direct_transfer": {**_row("baseline", "bn"), "adapt.epochs": 0},
    "mmt": {**_row("mmt", "bn", sources=False), "adapt.people": 16},  # its own batch of 64
    "mmt_with_source": _row("mmt", "bn"),
    "mmt_dsbn": _row("mmt", "dsbn"),
    "mmt_grl": {**_row("mmt", "bn", alignment="gradient_reversal"), "alignment.weight": 1.0},
    "mmt_moment_matching": {**_row("mmt", "bn", alignment="moment_matching"), "alignment.weight": 5e-4},
    # These combine with any row.
    "per_channel_gate": {"gate_rows": 0},
    "released": RELEASED_REID,
}


def _to(test: str, *sources: str) -> Benchmark:
    return Benchmark(tuple(sorted(sources)), test)


_MARKET, _DUKE = "market1501", "duke"
_ABLATIONS = _to(_MARKET, _DUKE, "cuhk03"), _to(_DUKE, _MARKET, "cuhk03")  # the second is the supplement's
_MAP = {
    "bn": (70.1, 58.3),
    "bin": (70.5, 59.2),
    "ibn": (70.7, 61.9),
    "sn": (65.8, 56.7),
    "dsbn": (74.1, 60.4),
    "rdsbn": (78.2, 63.5),
    "bn_mdif": (73.2, 62.7),
    "dsbn_mdif": (78.3, 63.3),
    "rdsbn_mdif": (79.4, 65.0),
    "instance_graph": (72.4, 61.6),
    "mean_agent": (72.9, 62.5),
    "intra_connections": (73.1, 61.9),
    "mmt_with_source": (75.3, 62.6),
    "mmt_dsbn": (81.2, 65.7),
    "proposed": (85.2, 69.0),
}


def _ablation(title: str, rows: str) -> Table:
    return Table(title, _ABLATIONS, {row: _MAP[row] for row in rows.split()})


TABLES = {
    "1": Table(
        "One, two and three sources",
        (_ABLATIONS[0], _to(_MARKET, _DUKE), _to(_MARKET, _DUKE, "cuhk03", "msmt17")),
        {
            "direct_transfer": (36.0, 27.7, 40.3),
            "mmt": (75.3, 74.6, 74.8),
            "mmt_with_source": (75.3, 68.9, 77.7),
            "proposed": (85.2, 81.5, 86.0),
        },
        source_counts=(1, 2, 3),
    ),
    "2": _ablation("Norms", "bn bin ibn sn dsbn rdsbn"),
    "3": _ablation("MDIF on each norm", "bn bn_mdif dsbn dsbn_mdif rdsbn rdsbn_mdif"),
    "4": _ablation("MDIF's graph", "bn instance_graph mean_agent bn_mdif intra_connections"),
    "5a": Table(
        "One source",
        (_to(_MARKET, _DUKE), _to(_DUKE, _MARKET), _to("msmt17", _MARKET), _to("msmt17", _DUKE)),
        {
            "mmt": (74.6, 61.0, 25.7, 28.1),
            "bn": (58.7, 49.2, 8.1, 9.3),
            "rdsbn_mdif": (68.4, 55.8, 20.7, 21.3),
            "proposed": (81.5, 66.6, 30.9, 33.6),
        },
        source_counts=(1,),
    ),
    "5b": Table(
        "Three sources",
        (
            _to(_MARKET, _DUKE, "cuhk03", "msmt17"),
            _to(_DUKE, _MARKET, "cuhk03", "msmt17"),
            _to("msmt17", _MARKET, _DUKE, "cuhk03"),
        ),
        {
            "mmt_grl": (77.1, 64.3, 22.6),
            "mmt_moment_matching": (78.1, 64.2, 22.7),
            "mmt_dsbn": (81.1, 65.6, 22.6),
            "proposed": (86.0, 68.9, 34.9),
        },
        source_counts=(3,),
    ),
    "11": _ablation("Frameworks", "bn dsbn rdsbn_mdif mmt_with_source mmt_dsbn proposed"),
}
