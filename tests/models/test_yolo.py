"""ONNX detectors, on small files in each layout whose boxes are known; and the downloads of `fast`."""

import dataclasses
import hashlib
import http.server
import json
import threading

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import psjax
from input_pipeline.common.errors import InputError
from input_pipeline.media.images import write_image
from psjax import cli
from psjax.models.detectors.settings import DetectorSettings
from psjax.models.detectors.tiling import distinct
from psjax.models.detectors.yolo_files import read_yolo
from psjax.networks.weights import makers
from tests.support.helpers import unit
from tests.support.numpy_networks import NumpyOSNet
from tests.support.torch_writing import write_weights

CELLS = 8 * 8 + 4 * 4 + 2 * 2  # of a canvas of 64x64
RED = np.full((64, 128, 3), (255, 0, 0), np.uint8)  # which that canvas halves


def saved(path, nodes, constants, shape=(1, 3, 64, 64), names=""):
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)
    output = helper.make_tensor_value_info("out", TensorProto.FLOAT, None)
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "detector", [image], [output], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {"names": names})
    onnx.save(model, path)
    return path


def fixed(path, output, on_black=0, channel=0, full=1, **options):
    """It gives `output` if the first pixel's `channel` is `full`, and `on_black` if that is 0."""
    on_black = np.broadcast_to(on_black, output.shape)
    constants = {"flat": [3 * 64 * 64], "place": channel * 64 * 64}
    constants |= {"slope": np.float32((output - on_black) / full)[None], "base": np.float32(on_black)[None]}
    nodes = [
        helper.make_node("Reshape", ["image", "flat"], ["pixels"]),
        helper.make_node("Gather", ["pixels", "place"], ["pixel"]),
        helper.make_node("Mul", ["pixel", "slope"], ["change"]),
        helper.make_node("Add", ["change", "base"], ["out"]),
    ]
    return saved(path, nodes, constants, **options)


def rows_with(count, row, *values):
    rows = np.zeros((count, len(values)))
    rows[row] = values
    return rows


# Each holds the box 12, 4, 28, 28 with a score of 0.6.
FILES = {
    "yolox": lambda path: fixed(
        path, rows_with(CELLS, 64 + 5, 0.25, 0, 0, np.log(1.5), 0.75, 0.8, 0.1), channel=2, full=255
    ),
    "yolox_decoded": lambda path: fixed(
        path, rows_with(CELLS, 3, 20, 16, 16, 24, 0.75, 0.8), (60, 0, 0, 0, 0, 0), channel=2, full=255
    ),
    "yolov5": lambda path: fixed(path, rows_with(3 * CELLS, 3, 20, 16, 16, 24, 0.75, 0.8, 0.1)),
    "ultralytics": lambda path: fixed(
        path, rows_with(CELLS, 3, 20, 16, 16, 24, 0.9, 0.6).T, names="{0: 'car', 1: 'Person'}"
    ),
    "after_nms": lambda path: fixed(
        path, rows_with(300, 3, 12, 4, 28, 28, 0.6, 0) + rows_with(300, 4, 40, 4, 50, 28, 0.9, 2)
    ),
}


@pytest.mark.parametrize("layout", FILES)
def test_each_layout_is_recognised_and_gives_its_box_on_the_common_scale(layout, tmp_path):
    detector = read_yolo(FILES[layout](tmp_path / "a.onnx"))
    ((boxes, scores),) = detector.find_all([RED])
    assert detector.layout == layout
    np.testing.assert_allclose(np.column_stack([boxes, scores]), [[24, 8, 56, 56, 0.9]], atol=1e-3)


def bright_cells(path):
    """A YOLOX that takes any size, whatever its file states. A white cell of stride 8 is a person."""
    nodes, constants = [], {"rows": [1, 6, -1]}
    for stride in (8, 16, 32):
        kernel = np.zeros((6, 3, stride, stride), np.float32)
        kernel[4:] = (stride == 8) / (255 * 3 * 64)
        constants |= {f"kernel{stride}": kernel, f"bias{stride}": np.float32([0.5, 0.5, 0, 0, 0, 0])}
        inputs = ["image", f"kernel{stride}", f"bias{stride}"]
        nodes.append(helper.make_node("Conv", inputs, [f"map{stride}"], strides=[stride, stride]))
        nodes.append(helper.make_node("Reshape", [f"map{stride}", "rows"], [f"flat{stride}"]))
    nodes.append(helper.make_node("Concat", ["flat8", "flat16", "flat32"], ["all"], axis=2))
    nodes.append(helper.make_node("Transpose", ["all"], ["out"], perm=[0, 2, 1]))
    return saved(path, nodes, constants)


def test_any_command_takes_a_detector_and_a_run_keeps_it(released, tmp_path, capsys):
    image = np.zeros((192, 384, 3), np.uint8)
    image[80:88, 320:328] = 255
    write_image(tmp_path / "a.png", image)
    file = bright_cells(tmp_path / "a.onnx")
    assert cli.main(["detect", str(released / "reid"), f"{tmp_path}/a.png", "--detector", str(file), "--json"]) == 0
    assert [found["box"] for found in json.loads(capsys.readouterr().out)] == [[320, 80, 328, 88]]
    assert cli.main(["detect", str(released / "search"), f"{tmp_path}/a.png", "--detector", str(file)]) == 2
    assert "Leave out --detector" in capsys.readouterr().err

    psjax.save(psjax.load(released / "reid", detector=file), tmp_path / "run")
    file.unlink()
    assert psjax.load(tmp_path / "run").detect(image).boxes.tolist() == [[320, 80, 328, 88]]


def test_fast_is_made_of_the_two_files_and_names_a_wrong_one(tmp_path, monkeypatch, rng):
    reference = NumpyOSNet(rng)
    crops = rng.integers(256, size=(2, 32, 16, 3), dtype=np.uint8)
    expected = reference(crops, 16, "plain")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PSJAX_YOLOX_WEIGHTS", str(bright_cells(tmp_path / "a.onnx")))
    monkeypatch.setenv("PSJAX_OSNET_WEIGHTS", str(write_weights(tmp_path / "osnet.pth", reference.weights)))
    model = psjax.load("fast")
    assert (model.detector.layout, model.crop_size, model.per_camera) == ("yolox", (256, 128), True)
    embeddings = dataclasses.replace(model, preprocessing={"height": 32, "width": 16}).for_crops().embed(crops)
    np.testing.assert_allclose(unit(embeddings[:, : model.learned_size]), unit(expected), atol=1e-4)

    write_weights(tmp_path / "osnet.pth", {"fc.weight": np.zeros((2, 2), np.float32)})
    with pytest.raises(InputError, match=r"osnet\.pth holds another network. PSJAX_OSNET_WEIGHTS"):
        psjax.load("fast")


def with_outside_weights(path):
    model = onnx.load(FILES["yolox"](path))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("not a model"), "not a whole ONNX file"),
        (lambda path: path.write_bytes(b""), "inputs have the shapes"),
        (lambda path: fixed(path, np.zeros((7, 9))), r"shape \[1, 7, 9\].*Ultralytics"),
        (lambda path: fixed(path, np.zeros((6, CELLS)), shape=(1, 64, 64, 3)), "inputs have the shapes"),
        (lambda path: fixed(path, np.zeros((6, CELLS)), names="{0: 'car', 1: 'dog'}"), "no class named person"),
        (with_outside_weights, "keeps its weights in other files"),
    ],
)
def test_any_other_file_is_refused_with_what_was_expected(write, message, tmp_path):
    write(tmp_path / "a.onnx")
    with pytest.raises(InputError, match=f"a.onnx.*{message}"):
        read_yolo(tmp_path / "a.onnx")


def test_a_head_and_a_chest_are_no_people_but_someone_behind_is():
    whole, head, chest, sliver = (0, 0, 80, 200, 0.85), (25, 0, 55, 35, 0.8), (5, 30, 75, 100, 0.8), (0, 0, 20, 90, 0.6)
    behind = (55, 10, 78, 90, 0.82)
    found = distinct(np.float32([head, chest, whole, sliver, behind]), DetectorSettings())
    np.testing.assert_allclose(found, [whole, behind])


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(404 if self.path == "/gone" else 200)
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *_):
            pass

    asked = []
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


def test_a_file_is_downloaded_once_and_only_if_its_digest_is_right(server, tmp_path, monkeypatch):
    address, asked = server
    monkeypatch.setenv("PSJAX_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    file = makers.PublicFile("a.onnx", f"{address}/good", hashlib.sha256(b"/good").hexdigest(), "PSJAX_A_WEIGHTS")
    for path, reason in (("gone", "404"), ("changed", "SHA-256")):
        with pytest.raises(InputError, match=f"{address}/{path} .*{reason}.*PSJAX_A_WEIGHTS.*ready"):
            makers.fetched(file._replace(address=f"{address}/{path}"))
    assert not list(tmp_path.glob("weights/*"))
    assert makers.fetched(file).read_bytes() == makers.fetched(file).read_bytes() == b"/good"
    makers.fetched(file).write_bytes(b"damaged")
    assert makers.fetched(file).read_bytes() == b"/good"
    assert asked == ["/gone", "/changed", "/good", "/good"]
