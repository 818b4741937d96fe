import dataclasses

import cv2
import numpy as np
import pytest
from PIL import Image

from input_pipeline.batches.brisque import WORST, brisque
from input_pipeline.batches.crops import CropAugmentation, CropBatches
from input_pipeline.batches.prepared import joined, prepare_crops, prepare_scenes
from input_pipeline.batches.sampling import EpochSampler, IdentitySampler, ProxySampler
from input_pipeline.batches.scenes import SceneAugmentation, SceneBatches
from input_pipeline.datasets import Dataset
from input_pipeline.media.images import read_image, resize_crop, resize_scene, scene_size, write_image
from input_pipeline.records import Scene
from tests.support import native_formats as native
from tests.support.helpers import assert_trees_equal


@pytest.fixture
def scenes(tmp_path):
    """Black frames, landscape and portrait, each with a white person."""
    result = []
    for i, size in enumerate([(90, 160), (120, 160), (160, 90), (90, 160), (150, 100)]):
        image = np.zeros((*size, 3), np.uint8)
        image[20:70, 10 + 5 * i : 40 + 5 * i] = 255
        write_image(tmp_path / f"{i}.png", image)
        boxes = np.float32([[10 + 5 * i, 20, 40 + 5 * i, 70], [500, 0, 600, 50]])
        result.append(Scene(str(i), tmp_path / f"{i}.png", boxes, np.array([900 - i // 2, 3]), f"s{i % 2}"))
    return result


def test_sizes_follow_the_detectors_rule():
    sizes = [scene_size(*size, 900, 1500) for size in ((1080, 1920), (600, 800), (576, 720), (1920, 1080))]
    assert sizes == [(843, 1500), (900, 1200), (900, 1125), (1500, 843)]


def test_brisque_worsens_with_blur_and_is_worst_for_flat_or_tiny_crops(rng):
    texture = sum(
        cv2.resize(rng.normal(size=(n, n, 3)), (96, 96), interpolation=cv2.INTER_CUBIC) / n**0.7
        for n in (6, 12, 24, 48, 96)
    )
    crop = (128 + 120 * texture).clip(0, 255).astype(np.uint8)
    assert 0 <= brisque(crop) < brisque(cv2.GaussianBlur(crop, (0, 0), 3)) < WORST
    assert [brisque(each) for each in (crop * 0 + 90, crop[:, :1], crop[:4, :4])] == [WORST] * 3


def test_preparing_renumbers_clips_and_is_never_stale(scenes):
    prepared = prepare_scenes(scenes)
    assert [(scene.identities.tolist(), scene.sequence) for scene in prepared[:3]] == [([0], 0), ([0], 1), ([2], 0)]
    assert prepared[0].brisque.tolist() == [WORST]
    assert joined([prepared, prepared])[1][0].identities.tolist() == [4]
    image = native.picture(scenes[0].path, (90, 160))
    np.testing.assert_array_equal(prepare_scenes(scenes)[0].image.decoded(), image)
    scenes[0].boxes[0, 0] = 3
    assert prepare_scenes(scenes)[0].boxes[0, 0] == 3


def test_boxes_follow_the_pixels_through_every_augmentation(scenes):
    batches = SceneBatches([prepare_scenes(scenes)], 2, SceneAugmentation(64, 112, 0.5, 0.5, 1.3, 0.1), seed=0)
    shapes = set()
    for batch in batches(range(18)):
        shapes.add(batch["images"].shape)
        for image, box, (height, width) in zip(batch["images"], batch["boxes"][:, 0], batch["sizes"], strict=True):
            rows, columns = np.nonzero(image[..., 0] > 128)
            np.testing.assert_allclose(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.6)
            assert not image[height:].any() and not image[:, width:].any()
    assert shapes == {(2, 64, 112, 3), (2, 112, 64, 3)}


def test_a_batch_depends_on_seed_and_step_alone_and_splits_between_processes(scenes):
    prepared, augmentation = prepare_scenes(scenes), SceneAugmentation(64, 112, 0.5, 0.5, 1.3, 0.1)
    whole = list(SceneBatches([prepared], 2, augmentation, 0)(range(8)))
    assert_trees_equal(list(SceneBatches([prepared], 2, augmentation, 0)(range(5, 8))), whole[5:])
    second_half = next(SceneBatches([prepared], 2, augmentation, 0)(range(3, 4), share=(1, 2)))
    assert_trees_equal(second_half, {name: values[1:] for name, values in whole[3].items()})
    assert not np.array_equal(next(SceneBatches([prepared], 2, augmentation, 1)(range(1)))["boxes"], whole[0]["boxes"])


@pytest.mark.parametrize("orientation", [1, 6])
def test_training_sees_the_pixels_that_inference_does(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(native.picture(tmp_path / "a.jpg")).save(tmp_path / "a.jpg", exif=exif)
    batch = next(
        SceneBatches([prepare_scenes([Scene("a", tmp_path / "a.jpg")])], 1, SceneAugmentation(48, 64), 0)(range(1))
    )
    expected = resize_scene(read_image(tmp_path / "a.jpg"), (48, 64) if orientation == 1 else (64, 48))
    np.testing.assert_allclose(batch["images"][0].astype(int), expected, atol=2)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_halving_averages_two_by_two_pixels_and_keeps_their_colours(tmp_path, rng, suffix):
    grey = rng.integers(150, size=(48, 64, 1))
    write_image(file := tmp_path / f"a{suffix}", (grey + np.array([100, 50, 0])).astype(np.uint8))
    halved = SceneAugmentation(24, 32, flip=1.0, halve=1.0)
    image = next(SceneBatches([prepare_scenes([Scene("a", file)])], 1, halved, 0)(range(1)))["images"][0]
    np.testing.assert_allclose(image[:24], read_image(file).reshape(24, 2, 32, 2, 3).mean((1, 3))[:, ::-1], atol=2)


def test_three_hundred_people_all_get_a_slot(scenes):
    crowd = dataclasses.replace(scenes[0], boxes=np.tile(np.float32([1, 1, 5, 9]), (300, 1)), identities=np.arange(300))
    plan = SceneBatches([prepare_scenes([crowd])], 1, SceneAugmentation(64, 112), 0).plan(0)
    assert plan.labels["valid"].sum() == 300


def test_an_epoch_shows_everything():
    sampler = EpochSampler([0] * 7 + [1] * 2, 3, (0,))
    batches = [sampler(step).tolist() for step in range(4, 8)]
    assert sampler.steps_per_epoch == 4 and {i for batch in batches for i in batch} == set(range(9))
    assert all(max(batch) < 7 or min(batch) >= 7 for batch in batches)


def test_identity_batches_are_balanced_and_cross_cameras(rng):
    identities, cameras = np.concatenate([np.arange(60) // 6, [10, -1, -1]]), np.arange(63) % 3
    sampler = IdentitySampler(identities, cameras, 4, 4, (0,))
    for step in range(20):
        chosen = sampler(step).reshape(4, 4)
        assert (identities[chosen] == identities[chosen[:, :1]]).all() and len(
            set(identities[chosen[:, 0]]) - {-1}
        ) == 4
        several = chosen[identities[chosen[:, 0]] != 10]
        assert (cameras[several[:, 1:]] != cameras[several[:, :1]]).all()


def test_crop_augmentation(world):
    crops = prepare_crops(Dataset("market1501", str(world / "fog")).read("train").crops)

    def first_batch(**options):
        batches = CropBatches([crops], 4, 4, CropAugmentation(128, 64, **options), (0,), views=2)
        return next(batches(range(1)))["images"].astype(int), batches.plan(0)

    plain, plan = first_batch()
    assert plan.images[::2] == plan.images[1::2]
    np.testing.assert_allclose(plain[5], resize_crop(plan.images[5].decoded(), (128, 64)), atol=3)
    np.testing.assert_array_equal(first_batch(flip=1)[0], plain[:, :, ::-1])
    erased = (first_batch(erase=1)[0] != plain).any(-1).mean((1, 2))
    assert erased.min() > 0.015 and erased.max() < 0.42
    shifted, plan = first_batch(pad=10)
    top, left = plan.settings[0, 1:3].astype(int)
    np.testing.assert_array_equal(
        shifted[0], np.pad(plain[0], ((10, 10), (10, 10), (0, 0)))[top : top + 128, left : left + 64]
    )


def test_a_proxy_is_drawn_by_the_root_of_its_size_with_different_crops_where_it_has_them():
    proxies = np.array([0] * 9 + [-1, 1, 2, 2, 2, 2])
    pairs = np.concatenate([ProxySampler(proxies, 0.5, 4, 2, (0,))(step) for step in range(500)]).reshape(-1, 2)
    first, second = proxies[pairs.T]
    assert (first == second).all() and ((pairs[:, 0] != pairs[:, 1]) == (first != 1)).all()
    np.testing.assert_allclose(np.bincount(first) / len(first), [3 / 6, 1 / 6, 2 / 6], atol=0.03)
