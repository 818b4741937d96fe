"""Two-step models for several cameras: measuring, indexing and adapting, with a detector that knows the answers."""

import dataclasses
import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import psjax
from input_pipeline.common.boxes import iou
from input_pipeline.datasets import Dataset
from input_pipeline.demo.cameras import STYLES, Camera
from input_pipeline.demo.scenes import write_sequence
from input_pipeline.media.images import cut_out, write_image
from input_pipeline.media.pixels import scene_images
from input_pipeline.records import ReadOptions
from psjax import cli
from psjax.clustering.corrections import Corrections, Moments
from psjax.inference.indexing import build_index
from psjax.inference.searching import search
from psjax.models import ready
from psjax.models.detectors.detr import DetrDetector
from psjax.models.reid import ReidModel
from psjax.models.two_step import TwoStepModel
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.backbones.resnet_weights import read_weights
from psjax.networks.detr import Detr
from psjax.networks.norms import Layout, NormKind
from psjax.networks.reid.colour import ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.shapes import variable_shapes
from psjax.recipes.labelling.people import NO_TRACK, People
from psjax.runs import checkpoints
from psjax.training import budget
from tests.support.helpers import assert_trees_equal, finish, random_variables_of, randomised, stored_state
from tests.support.processes import Training

BANNER = np.float32([[290, 2, 318, 60]])
SHORT = [
    "--config.adapt.colour_weight=3",
    "--config.batch.people=4",
    "--config.batch.shots=2",
    "--config.adapt.epoch_steps=2",
    "--config.images.pad=1",
    "--config.adapt.trained_share=1",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Ten people before two cameras of very different light: the videos' folder, and the labelled frames."""
    root = tmp_path_factory.mktemp("site")
    for number, style in enumerate(("street", "fog", "park")):
        camera = Camera(STYLES[style], np.random.default_rng(number))
        write_sequence(root, number, [camera], np.random.default_rng(5), people=10, frames=40)
    scenes = Dataset.parse(f"jta:{root}").read("train", ReadOptions(jta_stride=1)).scenes
    (root / "videos/train/seq_2.mp4").unlink()  # JTA holds the last out
    return root / "videos/train", list(zip(scenes, scene_images(scenes), strict=True))


@pytest.fixture(autouse=True)
def knowing_detector(site, monkeypatch):
    known = {image.tobytes(): np.concatenate([scene.boxes, BANNER]) for scene, image in site[1]}

    def find(self, image, device):
        return np.insert(known.get(image.tobytes(), BANNER[:0]), 4, 0.95, 1)

    monkeypatch.setattr(DetrDetector, "find", find)
    monkeypatch.setattr(DetrDetector, "is_cached", False)
    monkeypatch.setattr(ready, "Detr", lambda _: tiny_detector().network)
    monkeypatch.setattr(ready, "detr_variables", lambda *_: tiny_detector().variables)


@functools.cache
def tiny_detector():
    network = Detr(ResNet(10, 4), 8, 8, 2, 1, 1, slots=4, classes=2)
    return DetrDetector(network, randomised(variable_shapes(network)))


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A run like `ready`, with random weights."""
    network = ReidNetwork(
        ResNet(10, 4), layer4=False, stripes=2, colour=ColourHistograms(NormKind(), 3.0, own_share=0.5)
    )
    variables = random_variables_of(network, np.zeros((1, 32, 16, 3), np.uint8), Layout())
    model = TwoStepModel(network, variables, {"height": 32, "width": 16}, [], True, detector=tiny_detector())
    psjax.save(model, folder := tmp_path_factory.mktemp("start"))
    assert psjax.load(folder).fingerprint() == model.fingerprint()
    return folder


@pytest.fixture
def last_state(monkeypatch):
    """The training state of the latest run, as it was before the run finished."""
    state, replace = {}, checkpoints.replace

    def noting(run, checkpoint):
        state.update(stored_state(run))
        replace(run, checkpoint)

    monkeypatch.setattr(checkpoints, "replace", noting)
    return state


def test_measuring_a_camera_corrects_its_embeddings_afterwards(start, site):
    model = psjax.load(start).for_crops()
    crops = [cut_out(image, box) for scene, image in site[1][:40:2] for box in scene.boxes]
    measurement = model.measure(crops)
    at_camera = model.with_statistics(measurement.statistics)
    raw = model.embed(crops)
    expected = Corrections({(0, 0): Moments.of(raw)}, model.parts).of(0, 0)(raw)
    np.testing.assert_allclose(at_camera.embed(crops), expected, atol=1e-4)
    assert measurement.people == len(crops) and np.linalg.norm(expected.mean(0)) < np.linalg.norm(raw.mean(0)) / 2
    assert_trees_equal(at_camera.measure(crops).statistics, measurement.statistics)
    assert psjax.load(start).measure([site[1][0][1]] * 9) == ({}, 0)  # nobody moves


def test_a_sighting_is_one_person_and_a_query_from_a_known_view_is_embedded_as_from_there(start, site, tmp_path):
    summary = build_index(start, [site[0]], tmp_path / "index")
    scene, image = site[1][50]
    hits = search(tmp_path / "index", image, scene.boxes[0], top=200)
    (shown,) = (each for each, _ in site[1] if (str(each.path), each.frame) == (hits[0].source, hits[0].frame))
    assert shown.identities[iou(shown.boxes, np.array(hits[0].box)).argmax()] == scene.identities[0]
    assert sum(hit.detections for hit in hits) == summary.detections > 3 * len(hits)
    assert search(tmp_path / "index", cut_out(image, scene.boxes[0]))[0].similarity < hits[0].similarity


def test_a_reid_run_searches_video_and_with_an_option_stills_in_the_index_of_its_crops(start, site, tmp_path):
    model, (scene, image) = psjax.load(start), site[1][0]
    psjax.save(dataclasses.replace(model.for_crops(), per_camera=False), run := tmp_path / "reid")
    write_image(tmp_path / "a.png", image)
    assert build_index(run, [tmp_path / "a.png"], tmp_path / "index").detections == 1
    assert type(psjax.load(tmp_path / "index/model")) is ReidModel
    assert cli.main(["index", str(run), f"{tmp_path}/a.png", "--out", f"{tmp_path}/index", "--images", "scenes"]) == 0
    assert len(search(tmp_path / "index", image, scene.boxes[0], top=99)) == len(scene.boxes) + 1
    assert build_index(run, [scene.path], tmp_path / "index").frames == 24
    assert type(psjax.load(tmp_path / "index/model")) is TwoStepModel


def test_adapting_to_footage_learns_tracks_but_no_banner_and_leaves_a_model_and_a_page(
    start, site, tmp_path, capsys, last_state
):
    def adapt(out, *more):
        return cli.main(["adapt", str(start), str(site[0]), "--out", str(tmp_path / out), *SHORT, *more])

    assert adapt("run", "--config.adapt.epochs=2") == 0
    assert "Steadiness went from" in capsys.readouterr().err
    page = (tmp_path / "run/adaptation.html").read_text()
    assert "Steadiness" in page and "in seq_1.mp4" in page
    labels = last_state["labels"] | {"looks": None}  # which is empty, and so not stored
    people, frames = (
        People.of(labels),
        [frame for frame in site[1] if frame[0].frame * 3 // 5 != (frame[0].frame - 1) * 3 // 5],
    )
    assert ((people.tracks == NO_TRACK) >= (people.boxes == BANNER).all(1)).all()
    followed = np.flatnonzero(people.tracks != NO_TRACK)
    scenes = [frames[image][0] for image in people.images[followed]]
    truth = [
        scene.identities[iou(scene.boxes, box).argmax()]
        for scene, box in zip(scenes, people.boxes[followed], strict=True)
    ]
    purity = sum(np.bincount(np.array(truth)[people.tracks[followed] == t]).max() for t in range(len(people.cameras)))
    assert purity > 0.9 * len(followed) > 2 * len(people.cameras)
    pairs = [
        (people.images[row], cluster) for row in followed if (cluster := labels["identities"][people.tracks[row]]) >= 0
    ]
    assert len(set(pairs)) == len(pairs) > 0 and (labels["identities"][labels["held_out"]] == -1).all()

    assert [path.name for path in tmp_path.glob("run/checkpoints/*/[sm]*")] == ["model"]
    assert not (tmp_path / "run/clusters").exists()
    assert adapt("run", "--config.adapt.epochs=2") == 0 and (tmp_path / "run/adaptation.html").read_text() == page


def test_too_few_people_leave_the_starting_model_untrained(start, site, tmp_path, capsys):
    assert cli.main(["adapt", str(start), str(site[0] / "seq_0.mp4"), "--out", str(tmp_path / "run")]) == 0
    assert "too few people to learn from" in capsys.readouterr().err and checkpoints.steps(tmp_path / "run") == [0]
    assert psjax.load(tmp_path / "run").fingerprint() == psjax.load(start).fingerprint()


def test_a_run_resumes_exactly_and_once_finished_trains_further(start, site, tmp_path, monkeypatch):
    def adapt(out, *more):
        assert cli.main(["adapt", str(start), str(site[0]), "--out", str(tmp_path / out), *SHORT, *more]) == 0
        return psjax.load(tmp_path / out)

    def stop(*_):
        raise SystemExit

    whole, before = adapt("whole", "--config.adapt.epochs=2"), psjax.load(start)
    assert whole.detector.fingerprint == before.detector.fingerprint
    assert not np.allclose(*(each.variables["params"]["neck"]["scale"] for each in (whole, before)))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(checkpoints, "replace", stop)
        adapt("in_parts", "--config.adapt.epochs=1")
    assert_trees_equal(adapt("in_parts", "--config.adapt.epochs=2").variables, whole.variables)

    assert adapt("further", "--quick").fingerprint() == before.fingerprint()
    assert_trees_equal(adapt("further", "--config.adapt.epochs=2").variables, whole.variables)
    planned = iter([3, 1])  # after the third epoch, and after the fourth
    monkeypatch.setattr(budget.Budget, "steps_left", lambda *_: next(planned))
    longer = adapt("further", "--minutes", "5")
    assert checkpoints.steps(tmp_path / "further") == [4 + 2 + 3] and longer.fingerprint() != whole.fingerprint()
    assert adapt("further", "--minutes", "5").fingerprint() == longer.fingerprint()


def test_footage_without_people_is_an_error_that_leaves_no_checkpoint(start, site, tmp_path, capsys):
    write_image(tmp_path / "empty/a.png", site[1][0][1] // 2)
    assert cli.main(["adapt", str(start), str(tmp_path / "empty"), "--out", str(tmp_path / "run")]) == 2
    assert "Nobody was found in the 1 images" in capsys.readouterr().err and not checkpoints.steps(tmp_path / "run")


def test_crops_with_a_source_adapt_alike_whatever_their_names_and_the_device_count(in_world, start, tmp_path, rng):
    psjax.save(psjax.load(start).for_crops(), tmp_path / "reid")
    (tmp_path / "fog/bounding_box_train").mkdir(parents=True)
    for i, file in enumerate(Path("fog/bounding_box_train").iterdir()):
        shutil.copy(
            file, tmp_path / f"fog/bounding_box_train/{rng.integers(1, 99):04}_{file.name.split('_')[1]}_{i}.jpg"
        )
    settings = [*SHORT, "--config.adapt.epochs=2", "--config.data.train=market1501:park", "--config.optimiser.name=sgd"]
    settings += ["--config.clustering.k1=6", "--config.clustering.min_samples=2", "--config.keep_checkpoints=0"]
    scrambled = [f"--config.init_from={tmp_path}/reid", f"--config.data.target=market1501:{tmp_path}/fog"]
    other = Training(["--config=adapt_cameras", f"--workdir={tmp_path}/other", *scrambled, *settings], devices=2)
    scored = "--config.data.eval=market1501:fog"
    assert cli.main(["adapt", f"{tmp_path}/reid", "market1501:fog", "--out", f"{tmp_path}/run", scored, *settings]) == 0
    finish(other)
    first, second = (checkpoints.restore(tmp_path / name, "model", step=2).items for name in ("run", "other"))
    assert_trees_equal(first, second, atol=2e-3, rtol=2e-3)
    assert not (tmp_path / "run/checkpoints/2/state").exists()
    model = psjax.load(tmp_path / "run")
    assert (model.kind, model.network.backbone.norm.name, model.network.fusion.domains) == ("reid", "rectified", 2)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["market1501:fog"]["mAP"] > 50  # by colour


def test_the_advice_for_crops_names_no_setting_that_crops_ignore(in_world, released, tmp_path, capsys):
    arguments = [str(released / "reid"), "market1501:fog", "--out", str(tmp_path / "run"), *SHORT]
    assert cli.main(["adapt", *arguments, "--config.clustering.min_samples=999"]) == 2
    error = capsys.readouterr().err
    assert "raise clustering.eps" in error and "clustering.join" not in error


def test_a_one_step_run_adapts_on_a_guides_tracks_without_a_source(search_run, start, site, tmp_path, last_state):
    settings = [f"--config.adapt.guide={start}", "--config.adapt.epochs=1", "--config.adapt.epoch_steps=2"]
    settings += ["--config.adapt.trained_share=1"]
    assert cli.main(["adapt", str(search_run), str(site[0]), "--out", str(tmp_path / "run"), *settings]) == 0
    tables = last_state["training"]["learner"]["variables"]["lookup_tables"]["stages_0"]
    assert len(tables["seen"]) == 2 and (tables["seen"].any(0) == tables["identities"].any(1)).all()
    assert psjax.load(tmp_path / "run").per_camera and (tmp_path / "run/adaptation.html").is_file()
    assert build_index(tmp_path / "run", [site[0] / "seq_0.mp4"], tmp_path / "index").frames == 24


def test_ready_is_made_of_the_public_weights_unless_a_folder_has_its_name(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = psjax.load("ready")
    weights = read_weights("imagenet", 18)["layer3.1.conv2.weight"].transpose(2, 3, 1, 0)
    np.testing.assert_array_equal(model.variables["params"]["backbone"]["layer3_1"]["conv2"]["kernel"], weights)
    assert (model.kind, model.per_camera, model.learned_size) == ("two_step", True, 1024)
    shutil.copytree(start, "ready")
    assert psjax.load("ready").learned_size == 32
