"""Two-step models with cameras as domains: measuring, indexing and adapting, with a detector that knows the answers."""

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
from psjax.index import adding
from psjax.index.store import IndexStore
from psjax.inference.indexing import build_index
from psjax.inference.searching import search
from psjax.models import ready
from psjax.models.cameras import statistics_to_use
from psjax.models.detectors.detr import DetrDetector
from psjax.models.reid import ReidModel
from psjax.models.statistics import Measurement, arrivals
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
from tests.support.helpers import assert_trees_equal, finish, random_variables_of, randomised, stored_state
from tests.support.processes import Training

BANNER = np.float32([[290, 2, 318, 60]])
SHORT = [
    "--config.adapt.colour_weight=3",
    "--config.batch.people=4",
    "--config.batch.shots=2",
    "--config.adapt.epoch_steps=2",
    "--config.images.pad=1",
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

    def find_all(self, images, threshold=0.5):
        for image in images:
            boxes = known.get(image.tobytes(), BANNER[:0])
            yield boxes, np.full(len(boxes), 0.95, np.float32)

    monkeypatch.setattr(DetrDetector, "find_all", find_all)
    monkeypatch.setattr(ready, "Detr", lambda _: tiny_detector().network)
    monkeypatch.setattr(ready, "detr_variables", lambda *_: tiny_detector().variables)


@functools.cache
def tiny_detector():
    network = Detr(ResNet(10, 4), 8, 8, 2, 1, 1, slots=4, classes=2)
    return DetrDetector(network, randomised(variable_shapes(network)))


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A run like `ready`, with random weights."""
    network = ReidNetwork(ResNet(10, 4), layer4=False, stripes=2, colour=ColourHistograms(NormKind(), 3.0))
    variables = random_variables_of(network, np.zeros((1, 32, 16, 3), np.uint8), Layout())
    model = TwoStepModel(network, variables, {"height": 32, "width": 16}, [], True, detector=tiny_detector())
    psjax.save(model, folder := tmp_path_factory.mktemp("start"))
    assert psjax.load(folder).fingerprint() == model.fingerprint()
    return folder


def content(index):
    with IndexStore(index) as store:
        pairs = zip(*store.arrays(), strict=True)
        return sorted((store.source(int(r["source"])).path.name, int(r["frame"]), e.tolist()) for r, e in pairs)


def test_a_cameras_own_statistics_undo_its_light(start, site):
    model = psjax.load(start).for_crops()
    crops = [cut_out(image, box) for scene, image in site[1][:40:4] for box in scene.boxes]
    tinted = [(crop * (0.7, 0.5, 0.3) + (20, 40, 60)).astype(np.uint8) for crop in crops]
    by_day, at_dusk = (model.with_statistics(model.measure(each).statistics) for each in (crops, tinted))

    def colours(model, images):
        part = model.embed(images)[:, model.learned_size :]
        return part / np.linalg.norm(part, axis=1, keepdims=True)

    assert (colours(by_day, crops) * colours(at_dusk, tinted)).sum(1).min() > 0.95
    assert (colours(by_day, crops) * colours(by_day, tinted)).sum(1).mean() < 0.6


def test_a_camera_of_too_few_people_gets_the_statistics_of_all():
    def camera(mean, variance, people):
        return Measurement({"bn": {"mean": np.float32([mean]), "var": np.float32([variance])}}, people)

    used = statistics_to_use({"busy": camera(0, 1, 9), "quiet": camera(4, 5, 3), "empty": Measurement({}, 0)})
    assert_trees_equal(used["busy"], camera(0, 1, 9).statistics)
    assert_trees_equal((used["quiet"], used["empty"]), (camera(1, 2 + 3, 12).statistics,) * 2)
    assert statistics_to_use({"quiet": camera(4, 5, 3)}) == {"quiet": {}}
    assert (arrivals([1] * 50), arrivals([0, 2, 1, 3, 0, 1])) == (1, 5)


def test_an_embedding_depends_on_no_order_of_adding_and_no_interruption(start, site, tmp_path, monkeypatch):
    footage = shutil.copytree(site[0], tmp_path / "footage")
    write_image(footage / "quiet/a.png", site[1][3][1][::-1])
    (footage / "gate").mkdir()
    for name, new in (("seq_0.mp4", "gate/1.mp4"), ("seq_1.mp4", "gate/2.mp4")):
        shutil.copy(footage / name, footage / new)
    build_index(start, [footage], tmp_path / "at_once")

    (footage / "gate/1.mp4").rename(tmp_path / "later.mp4")
    build_index(start, [footage], tmp_path / "in_parts")
    (tmp_path / "later.mp4").rename(footage / "gate/1.mp4")
    describe, calls = adding._detect, iter(range(3))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def stopping(model, frames):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return describe(model, frames)

        patch.setattr(adding, "_detect", stopping)
        patch.setattr(TwoStepModel, "images_at_once", 8)  # so that it stops within a video
        build_index(start, [footage], tmp_path / "in_parts")
    assert build_index(start, [footage], tmp_path / "in_parts").frames == 25
    assert content(tmp_path / "in_parts") == content(tmp_path / "at_once")


def test_a_sighting_is_one_person_and_a_query_from_a_known_view_is_embedded_as_from_there(start, site, tmp_path):
    build_index(start, [site[0]], tmp_path / "index")
    scene, image = site[1][50]
    hits = search(tmp_path / "index", image, scene.boxes[0], top=200)
    assert (hits[0].source, hits[0].frame, hits[0].frame_similarity) == (str(scene.path), scene.frame, 0.95)
    assert sum(hit.detections for hit in hits) == len(content(tmp_path / "index")) > 3 * len(hits)
    assert search(tmp_path / "index", cut_out(image, scene.boxes[0]))[0].frame_similarity < 0.94


def test_a_reid_run_searches_video_and_with_an_option_stills_in_the_index_of_its_crops(start, site, tmp_path):
    model, (scene, image) = psjax.load(start), site[1][0]
    psjax.save(dataclasses.replace(model.for_crops(), per_camera=False), run := tmp_path / "reid")
    write_image(tmp_path / "a.png", image)
    assert build_index(run, [tmp_path / "a.png"], tmp_path / "index").detections == 1
    assert type(psjax.load(tmp_path / "index/model")) is ReidModel
    assert cli.main(["index", str(run), f"{tmp_path}/a.png", "--out", f"{tmp_path}/index", "--images", "scenes"]) == 0
    assert len(content(tmp_path / "index")) == len(scene.boxes) + 1
    assert build_index(run, [scene.path], tmp_path / "index").frames == 24
    assert type(psjax.load(tmp_path / "index/model")) is TwoStepModel


def test_adapting_to_footage_learns_tracks_but_no_banner_resumes_and_ends_with_a_page(start, site, tmp_path, capsys):
    def adapt(out, *more):
        return cli.main(["adapt", str(start), str(site[0]), "--out", str(tmp_path / out), *SHORT, *more])

    assert adapt("run", "--config.adapt.epochs=2") == 0
    assert "Steadiness went from" in capsys.readouterr().err
    page = (tmp_path / "run/adaptation.html").read_text()
    assert "too little footage to tell" in page and "in seq_1.mp4" in page
    labels = stored_state(tmp_path / "run")["labels"]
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
    assert purity > 0.95 * len(followed) > 2 * len(people.cameras)
    pairs = [
        (people.images[row], cluster) for row in followed if (cluster := labels["identities"][people.tracks[row]]) >= 0
    ]
    assert len(set(pairs)) == len(pairs) > 0 and (labels["identities"][labels["held_out"]] == -1).all()

    assert adapt("in_parts", "--quick") == 0
    quick, before = psjax.load(tmp_path / "in_parts"), psjax.load(start)
    assert_trees_equal(quick.variables["params"], before.variables["params"])
    assert not np.allclose(*(each.variables["batch_stats"]["neck"]["mean"] for each in (quick, before)))
    assert adapt("in_parts", "--config.adapt.epochs=2") == 0
    assert_trees_equal(stored_state(tmp_path / "in_parts"), stored_state(tmp_path / "run"))
    adapted = psjax.load(tmp_path / "run")
    assert adapted.detector.fingerprint == before.detector.fingerprint
    assert not np.allclose(*(each.variables["params"]["neck"]["scale"] for each in (adapted, before)))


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
    settings = [*SHORT, "--config.adapt.epochs=1", "--config.data.train=market1501:park", "--config.optimiser.name=sgd"]
    settings += ["--config.clustering.k1=6", "--config.clustering.min_samples=2"]
    scrambled = [f"--config.init_from={tmp_path}/reid", f"--config.data.target=market1501:{tmp_path}/fog"]
    other = Training(["--config=adapt_cameras", f"--workdir={tmp_path}/other", *scrambled, *settings], devices=2)
    scored = "--config.data.eval=market1501:fog"
    assert cli.main(["adapt", f"{tmp_path}/reid", "market1501:fog", "--out", f"{tmp_path}/run", scored, *settings]) == 0
    finish(other)
    first, second = (stored_state(tmp_path / name) for name in ("run", "other"))
    assert_trees_equal(first["training"]["learner"], second["training"]["learner"], atol=2e-3, rtol=2e-3)
    assert_trees_equal(first["labels"]["identities"], second["labels"]["identities"])
    model = psjax.load(tmp_path / "run")
    assert (model.kind, model.network.backbone.norm.name, model.network.fusion.domains) == ("reid", "rectified", 2)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["market1501:fog"]["mAP"] > 50  # by colour


def test_the_advice_for_crops_names_no_setting_that_crops_ignore(in_world, released, tmp_path, capsys):
    arguments = [str(released / "reid"), "market1501:fog", "--out", str(tmp_path / "run"), *SHORT]
    assert cli.main(["adapt", *arguments, "--config.clustering.min_samples=999"]) == 2
    error = capsys.readouterr().err
    assert "raise clustering.eps" in error and "clustering.join" not in error


def test_a_one_step_run_adapts_on_a_guides_tracks_without_a_source(search_run, start, site, tmp_path):
    settings = [f"--config.adapt.guide={start}", "--config.adapt.epochs=1", "--config.adapt.epoch_steps=2"]
    assert cli.main(["adapt", str(search_run), str(site[0]), "--out", str(tmp_path / "run"), *settings]) == 0
    tables = stored_state(tmp_path / "run")["training"]["learner"]["variables"]["lookup_tables"]["stages_0"]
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
