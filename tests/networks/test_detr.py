"""A tiny DETR with seeded weights, against the answers of the Transformers library that tests/support/answers holds."""

import dataclasses

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
import scipy.special

from input_pipeline.common.errors import InputError
from psjax.models.detectors.detr import DetrDetector
from psjax.models.detectors.settings import DetectorSettings
from psjax.networks.backbones.resnet import ResNet
from psjax.networks.detr import Detr
from psjax.networks.weights.detr import detr_variables
from tests.support.answers import questions

ANSWERS = questions.read("detr")
NETWORK = Detr(ResNet(questions.TINY_DETR_DEPTH), **questions.TINY_DETR)


@pytest.fixture(scope="module")
def weights_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("detr") / "model.safetensors"
    counter = {"model.backbone.conv_encoder.model.layer1.0.bn1.num_batches_tracked": np.zeros(1, np.int64)}
    safetensors.numpy.save_file(questions.seeded_weights(ANSWERS["shapes"]) | counter, path)
    return str(path)


@pytest.fixture(scope="module")
def variables(weights_file):
    return detr_variables(NETWORK, weights_file)


def test_a_padded_batch_gives_the_answers_of_transformers_without_padding(variables):
    images = questions.detr_images()
    padded = np.pad(images, ((0, 0), (0, 40), (0, 33), (0, 0)), constant_values=255)
    slots = jax.jit(NETWORK.apply)(variables, padded, np.array([images.shape[1:3]] * 2))
    np.testing.assert_allclose(slots.logits, ANSWERS["logits"], atol=2e-5)
    np.testing.assert_allclose(slots.boxes, ANSWERS["boxes"], atol=5e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_the_narrow_types_stay_near_the_answers_of_transformers(variables, dtype):
    keep_all = DetectorSettings(canvases=((75, 128),), floor=0, same_person_iou=1, within_share=2)
    ((_, scores),) = DetrDetector(NETWORK, variables, keep_all).in_dtype(dtype).find_all(questions.detr_images()[:1], 0)
    expected = np.sort(scipy.special.softmax(ANSWERS["logits"][0], 1)[:, 1])[::-1]
    assert 1e-6 < np.abs(scores / expected - 1).max() < 0.1


def test_the_detector_gives_those_answers_in_pixels_in_any_order(variables, tmp_path, monkeypatch):
    keep_all = DetectorSettings(canvases=((75, 128),), floor=0, same_person_iou=1, within_share=2)
    detector, images = DetrDetector(NETWORK, variables, keep_all), list(questions.detr_images())
    images += [images[0][:1, :90, 0], images[1].repeat(2, 0).repeat(2, 1)]
    found = list(detector.find_all(images, threshold=0))
    for (boxes, scores), logits, slots in zip(found[:2], ANSWERS["logits"], ANSWERS["boxes"], strict=True):
        chances = scipy.special.softmax(logits, 1)[:, 1]
        corners = np.hstack([slots[:, :2] - slots[:, 2:] / 2, slots[:, :2] + slots[:, 2:] / 2]).clip(0, 1)
        np.testing.assert_allclose(scores, np.sort(chances)[::-1], rtol=1e-4)
        np.testing.assert_allclose(boxes, corners[np.argsort(-chances)] * (110, 75, 110, 75), atol=1e-3)
    assert len(found[2][0]) and (found[2][0] <= (90, 1, 90, 1)).all()
    np.testing.assert_allclose(found[3][0].mean(0), 2 * found[1][0].mean(0), atol=4)
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path))
    np.testing.assert_equal(list(detector.find_all(images[::-1], threshold=0))[::-1], found)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"decoder_layers": 3}, "has no model.decoder.layers.2"),
        ({"encoder_layers": 1}, "no place for model.encoder.layers.1"),
        ({"slots": 8}, r"query_position_embeddings.weight should have shape \(8, 16\)"),
    ],
)
def test_weights_that_do_not_fit_are_refused(weights_file, fields, cause):
    with pytest.raises(InputError, match=f"model.safetensors: .*{cause}"):
        detr_variables(dataclasses.replace(NETWORK, **fields), weights_file)


def test_without_a_connection_only_a_first_download_fails(weights_file, variables, monkeypatch):
    def offline(*_, revision):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, revision: None)
    with pytest.raises(InputError, match="Could not download facebook/detr-resnet-50"):
        detr_variables(NETWORK)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, revision: weights_file)
    np.testing.assert_equal(detr_variables(NETWORK), variables)
