"""ONNX exports, run in ONNX Runtime as someone without psjax would run them."""

import dataclasses
import json
import re
import shutil
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from PIL import Image

import psjax
from input_pipeline.media.images import resize_crop, write_image
from psjax import InputError, cli
from psjax.inference.indexing import build_index
from psjax.inference.searching import Index
from psjax.models.detectors.detr import DetrDetector
from psjax.models.detectors.settings import DetectorSettings
from psjax.models.detectors.tiling import distinct
from psjax.models.exporting.plans import embedder_plan
from psjax.models.exporting.to_onnx import files, primitives
from psjax.models.reid import ReidModel
from psjax.models.two_step import TwoStepModel
from psjax.networks.backbones.resnet import BLOCKS, ResNet
from psjax.networks.detr import Detr
from psjax.networks.mdif import VARIANTS, Fusion
from psjax.networks.norms import Layout, Norm, NormKind
from psjax.networks.reid.colour import ColourHistograms
from psjax.networks.reid.network import ReidNetwork
from psjax.networks.shapes import variable_shapes
from tests.support.helpers import ROOT, random_boxes, random_variables_of, randomised

SIZE = {"height": 64, "width": 32}
PROGRAM = re.search(r"```python\n(.*?)```", (ROOT / "docs/exporting.md").read_text(), re.DOTALL)[1]


def pictures(count, *size, seed=0):
    """Blotches of colour."""
    return np.stack(
        [resize_crop(x, size) for x in np.random.default_rng(seed).integers(0, 256, (count, 6, 4, 3), "u1")]
    )


def in_onnx(function, x, batch=None):
    """Exported for a batch of one row if there is a batch, and run on all."""
    content = files.serialised(lambda x: {"y": function(x)}, {"x": x[:1] if batch else x}, "", batch)
    return files.outputs_of(content, {"x": x})["y"]


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def export(*words):
    return cli.main(["export", *map(str, words)])


@pytest.fixture(scope="module")
def model():
    """Like `ready`, with random weights."""
    network = ReidNetwork(ResNet(10, 4), layer4=False, stripes=2, colour=ColourHistograms(NormKind(), 3.0))
    variables = random_variables_of(network, pictures(1, 64, 32), Layout())
    detr = Detr(ResNet(10, 4), 8, 8, 2, 1, 1, slots=24, classes=2)
    weights = randomised(variable_shapes(detr))
    # So that the slots differ, and most are people.
    weights["params"]["query_position_embeddings"] *= 100
    weights["params"]["decoder_layers_0"]["encoder_attn"]["out_proj"]["kernel"] *= 20
    weights["params"]["input_projection"]["kernel"] *= 0.1
    weights["params"]["bbox_predictor_layers_2"]["kernel"] *= 3
    weights["params"]["bbox_predictor_layers_2"]["bias"][2:] -= 3
    weights["params"]["class_labels_classifier"]["bias"][1] += 3
    detector = DetrDetector(detr, weights, DetectorSettings(canvases=((96, 160), (192, 256))))
    return TwoStepModel(network, variables, SIZE, [], True, detector=detector)


@pytest.fixture(scope="module")
def runs(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    psjax.save(model, folder / "two_step")
    psjax.save(model.for_crops(), folder / "by_camera")
    psjax.save(dataclasses.replace(model.for_crops(), per_camera=False), folder / "plain")
    return folder


@pytest.fixture(scope="module")
def exported(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert export(runs / "two_step", "--out", folder / "gate.onnx", "--frame-size", "150x70") == 0
    return folder


def test_the_docs_program_finds_and_describes_whom_psjax_does(model, exported, monkeypatch):
    monkeypatch.chdir(exported)
    write_image(exported / "frame.png", frame := pictures(1, 70, 150)[0])
    exec(PROGRAM, found := {})
    expected = model.detect(frame)
    assert 1 < len(expected) < len(found["best"])
    np.testing.assert_allclose(found["boxes"], expected.boxes, atol=0.01)
    np.testing.assert_allclose(found["scores"], expected.scores, atol=1e-4)
    np.testing.assert_allclose(found["embeddings"], expected.embeddings, atol=1e-4)


def test_the_docs_program_drops_the_doubles_and_parts_that_psjax_does(rng):
    rows = np.column_stack([random_boxes(rng, 200, 70, (3, 30)), rng.uniform(0.5, 1, 200)])
    names = {"np": np, "boxes": rows[:, :4] / 100, "scores": rows[:, 4], "frame": Image.new("RGB", (100, 100))}
    exec(PROGRAM[PROGRAM.index("best =") : PROGRAM.index("_, height")], names)
    np.testing.assert_allclose(names["boxes"], distinct(rows, DetectorSettings())[:, :4])
    assert len(names["boxes"]) < len(distinct(rows, DetectorSettings(confident=2, within_share=2))) < len(rows)


@pytest.mark.parametrize(("name", "convolutions"), [("gate.onnx", 9), ("gate.detector.onnx", 12)])
def test_a_graph_is_plain_and_as_its_manual_says(exported, name, convolutions):
    content, manual = onnx.load(exported / name), json.loads((exported / f"{name}.json").read_text())
    assert [(each.domain, each.version) for each in content.opset_import] == [("", manual["onnx_opset"])]
    for side, values in (("inputs", content.graph.input), ("outputs", content.graph.output)):
        assert [value.name for value in values] == list(manual[side])
        for value, tensor in ((value, value.type.tensor_type) for value in values):
            sizes = ", ".join(size.dim_param or str(size.dim_value) for size in tensor.shape.dim)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            assert manual[side][value.name].startswith(f"{dtype} [{sizes}]")
    maker = {output: node.op_type for node in content.graph.node for output in node.output}
    nodes = [node for node in content.graph.node if node.op_type == "Conv"]
    assert [len(node.input) for node in nodes] == [3] * convolutions  # a bias is a folded norm
    assert {maker[node.input[0]] for node in nodes[1:]} <= {"Relu", "MaxPool", "Where"}  # no change of layout
    assert operators(exported / name)["Softmax"] == 3 * ("detector" in name)


@pytest.mark.parametrize(
    "kind", [NormKind("rectified", 2, gate_rows=0), NormKind("ibn"), NormKind("bin"), NormKind("sn", 2)], ids=str
)
def test_every_norm(rng, kind):
    x = rng.normal(size=(3, 5, 4, 6)).astype(np.float32)
    variables = random_variables_of(Norm(kind), x, Layout())
    function = jax.jit(lambda x: Norm(kind).apply(variables, x, Layout()))
    np.testing.assert_allclose(in_onnx(function.__wrapped__, x, "N"), function(x), atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_fusion(rng, variant):
    x, fusion = rng.normal(size=(3, 6)).astype(np.float32), Fusion(variant, 3, 4, released=variant == "mean_agent")
    variables = random_variables_of(fusion, x, Layout())
    function = jax.jit(lambda x: fusion.apply(variables, x, Layout()))
    np.testing.assert_allclose(in_onnx(function.__wrapped__, x, "N"), function(x), atol=1e-5)


def test_a_bottleneck_network_with_rdsbn_and_mdif(monkeypatch):
    monkeypatch.setitem(BLOCKS, 50, (1, 1, 1, 1))
    backbone = ResNet(50, 2, last_stride=1, norm=NormKind("rectified", 2), stem_relu=False)
    network, crops = ReidNetwork(backbone, Fusion("weighted_agent", 2, 4)), pictures(4, 64, 32)
    reid = ReidModel(network, random_variables_of(network, crops, Layout()), SIZE, ["source"])
    function = embedder_plan(reid, None).function
    np.testing.assert_allclose(in_onnx(lambda x: function(x)["embeddings"], crops, "N"), reid.embed(crops), atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_chains_of_rearrangements_give_what_numpy_does(seed):
    def chain(xp, x):
        rng = np.random.default_rng(seed)
        for _ in range(4):
            x = xp.expand_dims(xp.transpose(x, rng.permutation(x.ndim)), axis := int(rng.integers(x.ndim)))
            x = xp.broadcast_to(x, (*x.shape[:axis], int(rng.integers(1, 3)), *x.shape[axis + 1 :]))
            match rng.integers(5):
                case 0:
                    x = x.reshape(rng.permutation(x.shape))
                case 1:
                    x = x.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])
                case 2:
                    x = x - x.sum(int(rng.integers(x.ndim)), keepdims=True)
                case 3:
                    x = xp.concatenate([x, x[..., -1:]], -1)
                case 4:
                    x = x @ xp.swapaxes(x, -1, -2) / x.shape[-1]
        return x

    x = np.random.default_rng(seed).normal(size=(2, 3, 4)).astype(np.float32)
    np.testing.assert_allclose(in_onnx(lambda x: chain(jnp, x), x), chain(np, x), 1e-4, 1e-4)


def test_a_cameras_export_gives_the_embeddings_of_its_index(runs, model, tmp_path, capsys):
    crops, out = pictures(12, 64, 32) // 3, tmp_path / "dusk.onnx"
    for number, crop in enumerate(crops[:7]):
        write_image(tmp_path / f"dusk/{number}.png", crop)
    assert export(runs / "by_camera", "--out", out, "--camera", tmp_path / "dusk") == 2
    assert "about 7 people" in capsys.readouterr().err and not out.exists()
    for number, crop in enumerate(crops):
        write_image(tmp_path / f"dusk/{number}.png", crop)
    assert export(runs / "by_camera", "--out", out, "--camera", tmp_path / "dusk", "--batch", 12) == 0
    build_index(runs / "by_camera", [tmp_path / "dusk"], tmp_path / "index")
    embeddings = files.outputs_of(out.read_bytes(), {"crops": crops})["embeddings"]
    assert (embeddings * Index(tmp_path / "index").appearances.sketches).sum(1).min() > 0.99
    assert np.abs(embeddings - model.embed(crops)).max() > 0.02
    manual = json.loads((tmp_path / "dusk.onnx.json").read_text())
    assert "camera dusk" in manual["statistics"] and manual["inputs"] == {"crops": "uint8 [12, 64, 32, 3]"}
    assert onnx.load(out).graph.input[0].type.tensor_type.shape.dim[0].dim_value == 12


def test_an_export_replaces_its_own_and_one_that_differs_replaces_nothing(
    runs, exported, tmp_path, monkeypatch, capsys
):
    def contents():
        return {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    shutil.copytree(exported, tmp_path, dirs_exist_ok=True)
    before, words = contents(), (runs / "two_step", "--out", tmp_path / "gate.onnx", "--batch", 2)
    monkeypatch.setitem(primitives.RULES, "sin", primitives.RULES["cos"])  # only the detector has one
    assert export(*words, "--frame-size", "150x70") == 2
    assert "gate.detector.onnx would differ" in capsys.readouterr().err and contents() == before
    assert export(*words, "--no-detector") == 0
    assert {name for name, content in contents().items() if content != before[name]} == {"gate.onnx", "gate.onnx.json"}
    assert "for no one camera" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("run", "words", "message"),
    [
        ("two_step", [], "m.detector.onnx exists"),
        ("two_step", ["--frame-size", "4x3", "--portrait"], "either --portrait"),
        ("plain", ["--frame-size", "4x3"], "this export has none"),
        ("plain", ["--camera", "m.detector.onnx"], "Leave out --camera"),
        ("by_camera", ["--camera", "absent"], "absent: no images or videos"),
    ],
)
def test_refusals_write_nothing(runs, tmp_path, monkeypatch, capsys, run, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.detector.onnx").write_text("theirs")
    assert export(runs / run, "--out", "m.onnx", *words) == 2
    assert message in capsys.readouterr().err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("m.detector.onnx", "theirs")]


def test_what_cannot_be_written_is_named(released, tmp_path, capsys):
    with pytest.raises(InputError, match="JAX's cumsum"):
        in_onnx(jnp.cumsum, np.ones(3, np.float32))
    assert export(released / "search", "--out", tmp_path / "m.ONNX") == 2
    assert "one-step search network" in capsys.readouterr().err and not any(tmp_path.iterdir())
