import json
import re
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import psjax
from input_pipeline.common.outputs import EXPORT, EXPORT_MANUAL, check_output
from input_pipeline.media.images import resize_crop, resize_scene, write_image
from input_pipeline.media.video import Video
from psjax import InputError
from psjax.cli import main
from psjax.models import search as search_model
from psjax.runs.spec import to_spec
from tests.support.helpers import ROOT, assert_trees_equal, finish, start_python, stored_state, unit


@pytest.fixture(scope="module")
def model(search_run):
    return psjax.load(search_run)


@pytest.fixture(scope="module")
def frame(world):
    return next(Video(world / "scenes/videos/train/seq_0.mp4").frames([0]))[2]


def test_detections_are_in_the_original_pixels_without_padding(model, frame, tmp_path):
    found = model.detect(frame, threshold=0)
    assert 0 < len(found) <= 8 and (np.diff(found.scores) <= 0).all()
    np.testing.assert_allclose(np.linalg.norm(found.embeddings, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(model.detect(resize_scene(frame, (96, 160)), 0).boxes * 2, found.boxes, atol=1e-3)
    Image.fromarray(frame).convert("RGBA").save(tmp_path / "a.png")
    assert_trees_equal(vars(model.detect(tmp_path / "a.png", 0)), vars(found))
    assert model.detect(frame, threshold=1.1).embeddings.shape == (0, 16)


def test_centring_takes_the_tables_mean_row_off_queries_and_detections(model, search_run, frame):
    rows = stored_state(search_run)["training"]["learner"]["variables"]["lookup_tables"]["stages_0"]["identities"]
    centre = np.mean([row for row in rows if row.any()], 0)
    variables = model.variables | {"embedding_centre": {"mean": 0 * centre}}
    plain = search_model.SearchModel(model.network, variables, model.preprocessing, [])
    for embed in (lambda m: m.embed(frame, [10, 20, 60, 150]), lambda m: m.detect(frame, 0).embeddings):
        np.testing.assert_allclose(embed(model), unit(embed(plain) - centre), atol=1e-5)


@pytest.mark.parametrize("shape", [(130, 50, 3), (1, 1), (3, 900, 4)])
def test_a_tight_crop_of_any_shape_gives_one_unit_vector(model, rng, shape):
    embedding = model.embed(rng.integers(256, size=shape, dtype=np.uint8))
    assert embedding.shape == (1, 16) and np.linalg.norm(embedding) == pytest.approx(1, abs=1e-5)


def test_any_image_size_works_and_few_shapes_are_compiled(model, rng):
    assert model.detect(np.zeros((1, 900), np.uint8), 0).boxes.shape[1] == 4
    sizes = (search_model.scene_size(*size, 900, 1500) for size in rng.integers(1, 4000, (3000, 2)).tolist())
    assert len({tuple(search_model.canvas_size(np.array(size), 900, 1500, 16)) for size in sizes}) <= 15


def test_an_embedding_is_the_same_alone_and_in_any_batch(model, reid_run, frame, rng):
    boxes = np.float32([10, 20, 60, 150]) + 12 * np.arange(20)[:, None] * [1, 0, 1, 0]
    for each in (model, psjax.load(reid_run)):
        np.testing.assert_allclose(each.embed(frame, boxes[18]), each.embed(frame, boxes)[18:19], atol=1e-5)
        assert each.embed(frame, np.zeros((0, 4))).shape == (0, each.embedding_size)
    crops = [frame[20:150, 10:60], *rng.integers(256, size=(70, 9, 5, 3), dtype=np.uint8)]
    np.testing.assert_allclose(each.embed(crops)[:1], each.embed(frame, boxes[0]), atol=1e-5)


@pytest.mark.parametrize("box", [[400, 0, 500, 100], [50, 50, 40, 90], [0, 0, np.nan, 9], [300, 100, 900, 900]])
def test_a_box_outside_the_image_is_refused(model, frame, box):
    with pytest.raises(InputError, match="outside the 320x192 image"):
        model.embed(frame, [box])


def test_the_documented_orbax_snippet_restores_the_model(search_run, model, tmp_path, monkeypatch):
    shutil.copytree(search_run, tmp_path / "runs/demo")
    monkeypatch.chdir(tmp_path)
    (snippet,) = [
        code
        for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
        if "orbax" in code
    ]
    names = {"jax": jax}
    exec(snippet.replace("network.apply(", "jax.jit(network.apply)("), names)
    assert_trees_equal(names["variables"], model.variables)
    assert to_spec(names["network"]) == to_spec(model.network) and names["found"].valid.any()
    folder = search_run / "checkpoints/6"
    assert_trees_equal(names["ocp"].PyTreeCheckpointer().restore(folder / "model"), model.variables)


@pytest.mark.parametrize("recipe", ["reid", "adapt"])
def test_an_export_reproduces_the_model_by_its_stated_preprocessing(request, tmp_path, frame, recipe):
    run = request.getfixturevalue(f"{recipe}_run")
    assert main(["export", str(run), "--out", f"{tmp_path}/model.jax"]) == 0
    check_output(tmp_path / "model.jax", EXPORT), check_output(tmp_path / "model.jax.json", EXPORT_MANUAL)  # its own
    assert "RGB" in json.loads((tmp_path / "model.jax.json").read_text())["preprocessing"]
    call, model = (jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes())).call, psjax.load(run))
    if recipe == "reid":
        np.testing.assert_allclose(
            call(resize_crop(frame, (32, 16))[None])["embeddings"], model.embed(frame), atol=1e-4
        )
    else:
        outputs = call(resize_scene(frame, (96, 160)), np.int32([96, 160]), np.float32([[5, 10, 30, 75]]))
        np.testing.assert_allclose(outputs["boxes"][outputs["valid"]] * 2, model.detect(frame, 0).boxes, atol=0.01)
        np.testing.assert_allclose(outputs["query_embeddings"], model.embed(frame, [10, 20, 60, 150]), atol=1e-4)


def test_a_moved_run_works_and_everything_imports_without_tensorflow(search_run, frame, tmp_path):
    shutil.copytree(search_run, tmp_path / "moved")
    write_image(tmp_path / "a.png", frame)
    program = f"""
import importlib, pkgutil, sys
sys.modules["tensorflow"] = sys.modules["tensorflow_datasets"] = None
import psjax.cli
assert "jax" not in sys.modules and "numpy" not in sys.modules
for module in pkgutil.walk_packages(psjax.__path__, "psjax."):
    if module.name != "psjax.__main__":
        importlib.import_module(module.name)
assert "torch" not in sys.modules
print(len(psjax.load("{tmp_path}/moved").detect("{tmp_path}/a.png", 0)), "people")
"""
    assert re.search(r"[1-8] people", finish(start_python("-c", program)))
