"""The bytes of an ONNX file, and what ONNX Runtime computes from them."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from psjax.models.exporting.to_onnx.primitives import OPSET
from psjax.models.exporting.to_onnx.translation import Function, translated

VERSIONS = {"onnx_opset": OPSET, "onnxruntime": onnxruntime.__version__, "opencv": "5 or newer, if you use its dnn"}
_CPU = ["CPUExecutionProvider"]


def serialised(
    function: Function, inputs: Mapping[str, np.ndarray], stamp: str, batch: int | str | None = None
) -> bytes:
    """`translated`, as a model of standard operators with its weights inside, and `stamp` near its start."""
    opsets = [helper.make_opsetid("", OPSET)]
    header = {"opset_imports": opsets, "producer_name": "psjax", "doc_string": stamp}
    graph = _folded(helper.make_model_gen_version(translated(function, inputs, batch), **header)).graph
    data = helper.make_model_gen_version(graph, **header).SerializeToString()
    onnx.checker.check_model(data, full_check=True)
    return data


def outputs_of(data: bytes, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    session = onnxruntime.InferenceSession(data, providers=_CPU)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With constants worked out and norms folded into convolutions. The basic level is bound to no hardware."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=_CPU)
        return onnx.load(options.optimized_model_filepath)
