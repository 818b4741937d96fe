"""A model as a `jax.export` artefact, with its weights inside and its preprocessing stated beside it."""

import json
import mimetypes
import os
from pathlib import Path

import jax
from jax import export

from input_pipeline.errors import InputError
from psjax.models.export_plans import plan
from psjax.models.loading import load
from psjax.runs.outputs import EXPORT, EXPORT_MANUAL, check_output, output_file

FORMAT_VERSION = 1
_PLATFORMS = ("cpu", "cuda")
_OTHER_MODEL_FORMATS = {
    *(".onnx", ".ort", ".pt", ".pth", ".pt2", ".torchscript", ".tflite", ".pb", ".h5", ".keras", ".engine", ".plan"),
    *(".trt", ".mlmodel", ".mlpackage", ".safetensors", ".ckpt", ".gguf", ".npz", ".npy", ".pkl", ".msgpack"),
}
_TOLERANCE = 2e-3  # of scores and embeddings; boxes get a hundred times that, in pixels


def export_run(
    run: str | os.PathLike[str], out: str | os.PathLike[str], batch: int = 1, portrait: bool = False
) -> Path:
    """Writes the artefact to `out` once it has reproduced the model, and returns the path of its description.

    Args:
        batch: the number of crops that a re-ID artefact takes, or of query boxes that a search artefact takes.
        portrait: make a search artefact for upright frames.
    """
    path = Path(out).expanduser()
    if batch < 1:
        raise InputError(f"Export needs a batch of 1 or more, not {batch}.")
    named_type = mimetypes.guess_type(path.name)[0]
    if path.suffix.lower() in _OTHER_MODEL_FORMATS or named_type not in (None, "application/octet-stream"):
        raise InputError(f"{path}: psjax writes a jax.export artefact, not {path.suffix}. End the name in .jax.")
    check_output(path, EXPORT)
    check_output(description := path.with_name(path.name + ".json"), EXPORT_MANUAL)
    function, example, difference_of, manual = plan(load(run, dtype="float32"), batch, portrait)
    serialised = export.export(jax.jit(function), platforms=_PLATFORMS)(*example).serialize()
    serialised += EXPORT.stamp.encode()  # a flatbuffer's reader never looks past its end
    difference = difference_of(jax.device_get(export.deserialize(serialised).call(*example)))
    if not difference <= _TOLERANCE:
        raise InputError(f"The export of {run} differs from the model by {difference:.2g}, so nothing was written.")
    header = {"about": EXPORT_MANUAL.stamp, "format_version": FORMAT_VERSION, "jax": jax.__version__}
    manual = header | {"platforms": _PLATFORMS} | manual | {"largest_difference_from_model": difference}
    with output_file(path, EXPORT) as artefact, output_file(description, EXPORT_MANUAL) as file:
        artefact.write(serialised)
        file.write(json.dumps(manual, indent=2).encode() + b"\n")
    return description
