"""psjax replaces only what it wrote."""

import json

import numpy as np
import pytest

import psjax
from input_pipeline.common.outputs import PICTURE, check_output
from input_pipeline.media.images import write_picture
from psjax import InputError, cli
from psjax.evaluation.predictions import load_predictions, save_predictions
from psjax.main import main
from tests.support.helpers import train_arguments


@pytest.mark.parametrize(
    ("theirs", "out", "message"),
    [
        ("lobby.mp4", "lobby.mp4", "End the name in .jax"),
        ("train.json", "train", "train.json exists"),
        ("m.jax", "m.jax", "m.jax exists"),
        ("notes.txt", "m.tflite", "not .tflite"),
    ],
)
def test_an_export_is_refused_before_the_run_is_opened(tmp_path, capsys, theirs, out, message):
    (tmp_path / theirs).write_text("theirs")
    assert cli.main(["export", "no_run", "--out", str(tmp_path / out)]) == 2
    assert message in capsys.readouterr().err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(theirs, "theirs")]


@pytest.mark.parametrize(
    "name", ["metrics.json", "config.json", "matches.png", "checkpoints/7/weights", "clusters/epoch_001.jpg"]
)
def test_a_workdir_with_a_strangers_files_is_refused(in_world, tmp_path, capsys, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text('{"format_version": 1}')
    assert main(train_arguments("search", tmp_path)) == 2
    assert "psjax did not write it" in capsys.readouterr().err
    assert json.loads((tmp_path / name).read_text()) == {"format_version": 1} and len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_picture_replaces_a_picture_of_ours_but_no_link_to_nowhere(tmp_path, rng, suffix):
    path = tmp_path / f"a{suffix}"
    for _ in range(2):
        write_picture(path, rng.integers(256, size=(90, 90, 3), dtype=np.uint8))
    path.unlink()
    path.symlink_to("nowhere")
    with pytest.raises(InputError, match="left alone"):
        check_output(path, PICTURE)


def test_predictions_replace_ours_and_not_another_models(tmp_path):
    arrays = {"gallery_images": np.array(["a"]), "gallery_features": np.eye(1, 999), "query_images": np.array(["b"])}
    arrays["query_features"] = np.eye(1, 999)
    for _ in range(2):
        save_predictions(tmp_path / "ours.npz", arrays)
    assert load_predictions(tmp_path / "ours.npz", has_scenes=False)["query_images"].tolist() == ["b"]
    assert sorted(np.load(tmp_path / "ours.npz")) == sorted(arrays)
    np.savez(tmp_path / "theirs.npz", **arrays)
    with pytest.raises(InputError, match="left alone"):
        save_predictions(tmp_path / "theirs.npz", arrays)


def test_a_saved_model_is_a_run_that_nothing_overwrites(in_world, search_run, tmp_path, capsys):
    model = psjax.load(search_run)
    psjax.save(model, tmp_path)
    assert psjax.load(tmp_path).fingerprint() == model.fingerprint()
    with pytest.raises(InputError, match="already holds a run"):
        psjax.save(model, tmp_path)
    assert main(train_arguments("search", tmp_path)) == 2
    assert "holds a different experiment" in capsys.readouterr().err
