"""The papers' rows as variants, training a table, and comparing runs."""

import json
import shutil

import pytest

from psjax import InputError, cli
from psjax.main import main
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.config_files import load_config, run_name
from psjax.runs.config import flattened, write_config
from psjax.runtime.source import VERSION
from psjax.training.ablations import running
from psjax.training.ablations.comparison import compare
from tests.support.helpers import assert_trees_equal, config_file, stored_state, train_arguments

# What each paper says of each row: FWDL, FGCL, FWFU, a learned fidelity, L_dom, the norm, and L_sep.
FIRST = {
    "proposed": "1 1 1 1 1 guided 1",
    "baseline": "0 0 0 1 0 none 0",
    "fat": "1 1 1 1 0 none 0",
    "dil": "0 0 0 1 1 guided 1",
    "fwdl": "1 0 0 1 0 none 0",
    "fgcl": "0 1 0 1 0 none 0",
    "fwfu": "0 0 1 1 0 none 0",
    "fixed_fidelity": "1 1 1 0 0 none 0",
    "domain_loss": "0 0 0 1 1 none 0",
    "guided_norm": "0 0 0 1 1 guided 0",
    "instance_norm": "0 0 0 1 1 instance 0",
}
FIRST_FIELDS = [
    f"fidelity.{name}" for name in ("weighted_detection", "guided_confidence", "weighted_update", "learned")
]
FIRST_FIELDS += ["domain.loss", "domain.norm", "domain.separation"]
RIVALS = {
    "hoim": "single tables focal 0.1 0.5 0 0 0 0.0",
    "nae": "single norm softmax 0.1 0.5 1 0 0 0.0",
    "seqnet": "seqnet norm softmax 0.5 0.5 1 0 0 0.0",
    "oimnetpp": "single linear softmax 0.5 0.5 0 1 1 0.0",
    "coat": "coat norm softmax 0.5 0.25 1 0 0 0.1",
}
RIVAL_FIELDS = [
    f"detector.{name}" for name in ("cascade", "confidence", "class_loss", "background_iou", "person_fraction")
]
RIVAL_FIELDS += [
    f"identity.{name}" for name in ("score_weighting", "prototype_norm", "overlap_momentum", "classifier_weight")
]
SECOND = {
    "proposed": "mmt rdsbn weighted_agent none 1 0 40",
    "bn": "baseline bn none none 1 0 40",
    "bin": "baseline bin none none 1 0 40",
    "ibn": "baseline ibn none none 1 0 40",
    "sn": "baseline sn none none 1 0 40",
    "dsbn": "baseline dsbn none none 1 0 40",
    "rdsbn": "baseline rdsbn none none 1 0 40",
    "bn_mdif": "baseline bn weighted_agent none 1 0 40",
    "dsbn_mdif": "baseline dsbn weighted_agent none 1 0 40",
    "rdsbn_mdif": "baseline rdsbn weighted_agent none 1 0 40",
    "instance_graph": "baseline bn instance_graph none 1 0 40",
    "mean_agent": "baseline bn mean_agent none 1 0 40",
    "intra_connections": "baseline bn intra_connections none 1 0 40",
    "direct_transfer": "baseline bn none none 1 0 0",
    "mmt": "mmt bn none none 0 16 40",
    "mmt_with_source": "mmt bn none none 1 0 40",
    "mmt_dsbn": "mmt dsbn none none 1 0 40",
    "mmt_grl": "mmt bn none gradient_reversal 1 0 40",
    "mmt_moment_matching": "mmt bn none moment_matching 1 0 40",
}
SECOND_FIELDS = [
    "framework",
    "norm",
    "fusion.variant",
    "alignment.method",
    "adapt.with_sources",
    "adapt.people",
    "adapt.epochs",
]


def settings(name, **overrides):
    return flattened(load_config(name, overrides).to_dict())


@pytest.mark.parametrize(
    ("config", "rows", "fields"), [("jta_dg", FIRST, FIRST_FIELDS), ("msuda_market", SECOND, SECOND_FIELDS)]
)
def test_each_row_is_what_its_paper_describes_and_changes_nothing_else(config, rows, fields):
    default = settings(config)
    recipe = RECIPES[default["recipe"]]
    for row, description in rows.items():
        own = settings(f"{config}:{row}")
        assert " ".join(str(+own[f] if isinstance(own[f], bool) else own[f]) for f in fields) == description, row
        assert {field for field in own if own[field] != default[field]} <= {*fields, "alignment.weight"}
        recipe.validate(load_config(f"{config}:{row}"), devices=2)
    assert settings(f"{config}:proposed") == default
    assert {row.split(",")[0] for each in recipe.tables.values() for row in each.rows} >= set(rows)


@pytest.mark.parametrize("row", RIVALS)
def test_a_rival_is_the_same_system_in_its_own_config_and_as_a_row_that_keeps_a_configs_sizes(row):
    for own in (settings(row), settings(f"jta_dg:{row}")):
        assert " ".join(str(+own[f] if isinstance(own[f], bool) else own[f]) for f in RIVAL_FIELDS) == RIVALS[row]
        assert {own[field] for field in FIRST_FIELDS} == {False, "none"}
    small, own = settings("mot_small"), settings(f"mot_small:{row}")
    changed = {field for field in own if own[field] != small[field]}
    assert changed <= {*RIVAL_FIELDS, *FIRST_FIELDS, "identity.momentum", "identity.adaptive_weighting"}


def test_compare_tells_the_rivals_apart_and_gives_an_unpublished_mix_no_figure(tmp_path):
    rows = [*RIVALS, "proposed", "baseline", "seqnet_fat_dil", "seqnet_fat"]
    for row in rows:
        write_config(tmp_path / f"my_{row}", load_config(f"mot_small:{row}").to_dict())
        (tmp_path / f"my_{row}/metrics.json").write_text(json.dumps({"prw:x": {"mAP": 1}}))
    compared = compare([tmp_path / f"my_{row}" for row in rows])
    assert [row.name for row in compared] == rows
    figures = [row.paper.get("prw:x", {}).get("mAP") for row in compared]
    assert figures == [12.2, 14.1, 19.2, 19.8, 22.6, 25.5, 20.9, None, None]


def test_variants_combine_in_any_config_unless_they_disagree_and_name_the_workdir():
    own = settings("mot_small:released,fat,no_resize")
    assert (own["domain.momentum"], own["domain.loss"], own["images.halve"], own["batch_size"]) == (1 / 3, False, 0, 2)
    assert (settings("jta_dg")["domain.scale"], settings("jta_dg:printed")["domain.scale"]) == (40, 1)
    with pytest.raises(InputError, match="fat and dil disagree on fidelity"):
        load_config("jta_dg:fat,dil")
    assert [run_name("configs/jta_dg.py:released,fat", 2), run_name("demo", 0)] == ["jta_dg_released_fat_seed2", "demo"]


@pytest.mark.parametrize(
    ("number", "starts"),
    [
        ("2", ["bn_baseline", "bin_baseline", "ibn_baseline", "sn_baseline", "dsbn_baseline", "dsbn_baseline"]),
        ("11", ["bn_baseline", "dsbn_baseline", "dsbn_baseline", "bn_mmt", "dsbn_mmt", "dsbn_mmt"]),
        ("1", ["", "bn_mmt", "bn_mmt", "dsbn_mmt"]),
    ],
)
def test_rows_share_a_first_stage_only_with_the_same_norm_students_and_seed(tmp_path, number, starts):
    runs, rows = running.planned("msuda_market", {}, number, [0, 1], tmp_path)
    expected = [
        start and f"{tmp_path}/msuda_market_stage_1_{start}{seed}" for seed in ("", "_seed1") for start in starts
    ]
    assert [runs[row].init_from for row in rows] == expected
    assert len(runs) == len(rows) + len(set(expected) - {""})


def test_a_table_gives_the_runs_of_single_commands_and_does_not_repeat_them(in_world, reid_run, tmp_path, capsys):
    command = [f"--config={config_file('reid')}", "--table=proposed", "--seeds", "0", f"--workdir={tmp_path}"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    learners = (stored_state(run)["training"]["learner"] for run in (tmp_path / "tiny_reid_proposed", reid_run))
    assert_trees_equal(*learners)
    assert main(command) == 0
    assert capsys.readouterr() == (printed, "") and "| proposed " in printed
    assert cli.main(["compare", str(reid_run), *map(str, tmp_path.iterdir()), "--json"]) == 0
    assert [len(row["runs"]) for row in json.loads(capsys.readouterr().out)] == [2]

    shutil.rmtree(tmp_path / "tiny_reid_proposed")
    assert main([*command, "--config.clustering.eps=0.001"]) == 1
    assert "Not in the table, since they failed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--table=9"], "It has: 1 (One"),
        (["--table=2", "--config.seed=3"], "Use --seeds"),
        (["--table=2", "--config.norm=bn"], "The row bin sets norm itself"),
        (["--table=2", "--config.data.eval="], "needs scores"),
        (["--table=bn dsnb"], "no variant 'dsnb'"),
        (["--table=5a"], 'defined as "One source", and data.train has 2'),
        (["--table=5b"], 'defined as "Three sources", and data.train has 2'),
        (["--table=5a", "--config.data.train=cuhk03:one"], "No cuhk03 dataset"),
        (["--table=1", "--config.batch.norm_group=64"], "is 8 in the row direct_transfer and 16 in mmt"),
        (["--table=proposed proposed,per_channel_gate", "--config.gate_rows=0"], "are the same experiment"),
        (["--table=2"], "No cuhk03 dataset"),
    ],
)
def test_a_table_that_cannot_work_is_refused_before_any_run(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    assert main(["--config=msuda_market", *options]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_one_students_training_is_not_taken_for_both_of_mmts(in_world, reid_run, tmp_path, capsys, monkeypatch):
    from psjax.recipes.reid import recipe

    both = recipe.trained_networks
    monkeypatch.setattr(recipe, "trained_networks", lambda *arguments: both(*arguments)[:1])
    assert main(train_arguments("reid", tmp_path, init_from=reid_run, pretrain__epochs=0)) == 2
    assert "MMT needs two" in capsys.readouterr().err


def test_compare_groups_seeds_names_rows_by_their_settings_and_adds_the_papers_figure(tmp_path, capsys):
    def run(name, score, **overrides):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        write_config(folder, load_config(name, overrides).to_dict())
        (folder / "metrics.json").write_text(json.dumps({"prw:a|b": {"mAP": score, "scored_queries": 3}}))
        return str(folder)

    runs = [run("jta_dg:fat", score, seed=str(seed)) for seed, score in enumerate((20, 22, 27))]
    runs += [run("jta_dg", 30), run("jta_dg:no_resize", 31), run("jta_dg", 32, **{"domain.loss_weight": "0.5"})]
    assert cli.main(["compare", *runs, runs[0]]) == 0
    lines = [[cell.strip() for cell in line.split(" | ")] for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == ["| prw:a\\|b", "Runs", "mAP", "The paper's mAP, jta to prw |"]
    assert [[line[0][2:], *line[1:3], line[3][:4].strip()] for line in lines[2:]] == [
        ["fat domain.loss_weight=0.1", "3", "23.0 ± 3.6", "21.5"],
        ["proposed domain.loss_weight=0.1", "1", "30.0", "25.5"],
        ["proposed,no_resize domain.loss_weight=0.1", "1", "31.0", "25.0"],
        ["proposed domain.loss_weight=0.5", "1", "32.0", "25.5"],
    ]
    older = json.loads((tmp_path / "0/config.json").read_text())
    assert older["releases"] == [VERSION]
    (tmp_path / "0/config.json").write_text(json.dumps(older | {"releases": ["0.1.0"]}))
    assert [len(row.runs) for row in compare([tmp_path / name for name in "012"])] == [1, 2]
    assert cli.main(["compare", *runs[:3]]) == 0 and "release=0.1.0" in capsys.readouterr().out
    (tmp_path / "0/metrics.json").unlink()
    assert cli.main(["compare", *runs]) == 2
    assert "has no scores yet" in capsys.readouterr().err
