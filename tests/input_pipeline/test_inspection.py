"""`psjax inspect`, and the check of images that training shares with it."""

import os

import pytest

from input_pipeline import image_checks
from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset
from input_pipeline.demo.cameras import HEIGHT, WIDTH
from input_pipeline.inspection import check_images
from psjax.cli import main
from tests.support import native_formats as native


def test_inspect_counts_the_unreadable_and_the_missing_images(tmp_path, capsys):
    native.write_coco(tmp_path).rename(tmp_path / "train.json")
    command = ["inspect", f"coco:{tmp_path}"]
    assert main(command) == 0 and "no test split" in capsys.readouterr().err
    for name in "ab":
        native.text(tmp_path / f"images/{name}.jpg", "not a picture")
    assert main(command) == 2 and "2 of 2 images cannot be read" in capsys.readouterr().err
    for name, message in (("a", "1 of the 2 images do not exist"), ("b", "none of the 2 images exists")):
        (tmp_path / f"images/{name}.jpg").unlink()
        assert main(command) == 2 and message in capsys.readouterr().err


def test_inspect_draws_over_its_own_picture_only(tmp_path, capsys):
    native.write_coco(tmp_path)
    image, command = tmp_path / "images/a.jpg", ["inspect", f"coco:{tmp_path}", "--draw"]
    before = image.read_bytes()
    assert main([*command, str(image)]) == 2 and image.read_bytes() == before
    assert [main([*command, f"{tmp_path}/samples.png"]) for _ in range(2)] == [0, 0]
    assert "2 of the test images are in the train split too" in capsys.readouterr().err


def test_only_changed_images_are_decoded_again(tmp_path, monkeypatch):
    native.write_prw(tmp_path)
    records, decoded, read_image = Dataset("prw", str(tmp_path)).read("test"), [], image_checks.read_image
    monkeypatch.setattr(image_checks, "read_image", lambda path: decoded.append(path) or read_image(path))
    for _ in range(2):
        check_images(records)
        assert len(decoded) == 3
    file = records.scenes[1].path
    status = file.stat()
    while file.stat().st_ctime_ns == status.st_ctime_ns:  # damage that keeps the size and the time of writing
        file.write_bytes(bytes(status.st_size))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    for _ in range(2):
        with pytest.raises(InputError, match=file.name):
            check_images(records)
    assert decoded[3:] == [file, file]


def test_frames_of_videos_and_crops_in_an_archive_are_checked(world, tmp_path):
    scenes = Dataset("jta", str(world / "scenes")).read("test").scenes
    native.write_cuhk03(tmp_path)
    crops = Dataset("cuhk03", str(tmp_path)).read("test").crops
    assert image_checks.decoded_sizes(crops).tolist() == [[8, 4]] * 6
    assert image_checks.decoded_sizes(scenes).tolist() == [[HEIGHT, WIDTH]] * 3
