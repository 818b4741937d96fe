import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from psjax import InputError, defaults
from psjax.main import main
from psjax.networks.norms import Layout, NormKind
from psjax.networks.reid.network import ReidNetwork
from psjax.recipes.catalogue import RECIPES
from psjax.recipes.config_files import SHIPPED, load_config
from psjax.recipes.search.tables import RIVALS
from psjax.recipes.stage import Schedule
from psjax.recipes.starting_point import configured_backbone
from psjax.runs.config import write_config
from psjax.training.optimisers import update_direction
from tests.support.helpers import train_arguments

VARIANTS = ["jta_dg:released", "jta_dg:baseline", "msuda_market:released", "msuda_msmt:released"]


@pytest.mark.parametrize("name", [file.stem for file in SHIPPED.glob("*.py")] + VARIANTS)
def test_shipped_configs_are_valid_and_use_no_withdrawn_data(name, tmp_path):
    config = load_config(name, {"data.target": "footage:x", "init_from": "x"} if name.startswith("adapt_") else {})
    write_config(tmp_path, load_config("jta_dg").to_dict())
    RECIPES[config.recipe].resolve(config, tmp_path)
    RECIPES[config.recipe].validate(config, devices=config.batch_size if name in RIVALS else 2)  # theirs are odd
    assert "duke" not in str(config.data)


def test_overrides_take_the_fields_type():
    config = load_config(
        "configs/jta_dg.py:released",
        {"domain.loss": "False", "detector.roi_size": "(14, 14)", "schedule.milestones": "3", "images.flip": "0"},
    )
    assert (config.domain.loss, config.detector.roi_size, config.schedule.milestones, config.images.flip) == (
        False,
        (14, 14),
        (3,),
        0,
    )
    assert config.domain.scale == 40


@pytest.mark.parametrize(
    ("recipe", "overrides", "message"),
    [
        ("search", {"optimizer__learning_rate": 1}, "Did you mean optimiser.learning_rate?"),
        ("search", {"stesp": 1}, "Did you mean steps?"),
        ("search", {"steps": "many"}, "steps takes a value like 0"),
        ("search", {"batch_size": 0}, "batch_size must be more than 0"),
        ("search", {"images__flip": "nan"}, "between 0 and 1"),
        ("search", {"domain__norm": "batch"}, "must be one of"),
        ("search", {"data__train": ""}, "at least one labelled dataset"),
        ("search", {"data__eval": "market1501:x"}, "needs scenes, not crops"),
        ("search", {"data__target": "footage:x"}, "reads no data.target"),
        ("reid", {"data__target": "footage:x"}, "needs crops, not scenes"),
        ("reid", {"batch__norm_group": 3}, "batch.norm_group must"),
        ("adapt", {"init_from": "nowhere"}, "nowhere is not a run"),
    ],
)
def test_a_config_mistake_gets_one_line(tmp_path, capsys, recipe, overrides, message):
    assert main(train_arguments(recipe, tmp_path / "run", **overrides)) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "count", "field", "value", "usable"),
    [("jta_dg", 8, "batch_size", 8, 4), ("jta_dg", 3, "batch_size", 6, 2), ("msuda_market", 6, "batch.people", 9, 4)],
)
def test_a_batch_that_the_devices_do_not_divide_is_refused_with_two_ways_on(name, count, field, value, usable):
    recipe = RECIPES[load_config(name).recipe]
    with pytest.raises(Exception, match=f"{count} devices do not divide.* --config.{field}={value}, .*use {usable} of"):
        recipe.validate(load_config(name), devices=count)
    recipe.validate(load_config(name), devices=usable)
    if name == "jta_dg":
        recipe.validate(load_config(name, {field: str(value)}), devices=count)


def test_every_missing_dataset_is_named_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["--config=configs/jta_dg.py"]) == 2
    assert capsys.readouterr().err.count("Expected there") == 3 and not list(tmp_path.iterdir())


def test_the_papers_schedule_and_its_scaling():
    full = Schedule.from_epochs(defaults.generalise().schedule, epoch_steps=100)
    factors = [float(full.factor(jnp.int32(step))) for step in (0, 49, 99, 299, 300, 1599)]
    assert full.steps == 1600 and factors == pytest.approx([0.01, 0.5, 1, 1, 0.1, 1e-5])
    short = Schedule.from_epochs(defaults.generalise().schedule, epoch_steps=100, steps=32)
    assert (short.steps, short.warmup_steps, short.milestones) == (32, 2, (6, 12, 18, 24, 30))


def test_sgd_clips_then_decays_then_accumulates():
    direction = update_direction(defaults.generalise().optimiser, lambda path: path[-1] != "bias")
    params, gradients = (
        {"kernel": np.float32(1000), "bias": np.float32(1000)},
        {"kernel": np.float32(30), "bias": np.float32(40)},
    )
    first, state = direction.update(gradients, direction.init(params), params)
    second, _ = direction.update(gradients, state, params)
    assert [float(step[name]) for step in (first, second) for name in params] == pytest.approx(
        [6.5, 8, 1.9 * 6.5, 1.9 * 8]
    )


def test_adaptation_inherits_what_is_not_set_and_keeps_what_is_though_it_be_the_default(tmp_path):
    write_config(tmp_path, load_config("demo").to_dict())
    config = load_config(
        "adapt_search", {"images.min_size": "100", "images.colour": "0", "detector.rois_per_image": "128"}
    )
    RECIPES[config.recipe].resolve(config, tmp_path)
    assert (config.backbone.depth, config.images.max_size, config.batch_size) == (10, 320, 2)
    assert (config.images.min_size, config.images.colour, config.detector.rois_per_image) == (100, 0, 128)


def test_inherited_settings_are_validated_with_the_typed_ones(tmp_path):
    write_config(tmp_path, load_config("demo").to_dict())
    config = load_config("adapt_search", {"images.min_size": "400", "data.target": "footage:x"})
    RECIPES[config.recipe].resolve(config, tmp_path)
    with pytest.raises(InputError, match="must not be above images"):
        RECIPES[config.recipe].validate(config, devices=1)


def test_a_field_that_is_given_twice_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*train_arguments("search", tmp_path / "run", steps=3), "--config.steps", "4"])
    assert "--config.steps is given twice" in capsys.readouterr().err


def test_the_deeper_resnets_have_torchvisions_parameter_counts():
    for depth, count in ((101, 42_500_160), (152, 58_143_808)):  # without the classifier
        config = load_config("msuda_market", {"backbone.depth": str(depth)})
        RECIPES[config.recipe].validate(config, devices=1)
        backbone = configured_backbone(config, NormKind(), ReidNetwork)
        shapes = jax.eval_shape(
            functools.partial(backbone.init, layout=Layout()), jax.random.key(0), np.zeros((1, 32, 32, 3), "u1")
        )
        assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count
