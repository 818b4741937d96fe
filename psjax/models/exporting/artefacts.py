"""A model as a `jax.export` artefact or as ONNX, with its weights inside and its preprocessing stated beside it."""

import contextlib
import json
import logging
import mimetypes
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax import export

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import EXPORT, EXPORT_MANUAL, check_output, output_file
from psjax.models.detectors.detr import DetrDetector
from psjax.models.detectors.settings import Size
from psjax.models.exporting.cameras import OF_NO_CAMERA, at_camera, camera_files
from psjax.models.exporting.plans import Plan, detector_plan, embedder_plan, plan
from psjax.models.loading import kind_of, load
from psjax.models.search import SearchModel
from psjax.models.two_step import TwoStepModel

FORMAT_VERSION = 1
_PLATFORMS = ("cpu", "cuda")
_OTHER_MODEL_FORMATS = {
    *(".ort", ".pt", ".pth", ".pt2", ".torchscript", ".tflite", ".pb", ".h5", ".keras", ".engine", ".plan"),
    *(".trt", ".mlmodel", ".mlpackage", ".safetensors", ".ckpt", ".gguf", ".npz", ".npy", ".pkl", ".msgpack"),
}
_TOLERANCE = 2e-3  # of scores and embeddings; a search network's boxes get a hundred times that, in pixels
_FULL_HD = (1080, 1920)

log = logging.getLogger(__name__)


class _Artefact(NamedTuple):
    content: bytes
    manual: dict[str, Any]
    difference: float  # from the model


def export_run(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    batch: int | None = None,
    portrait: bool = False,
    *,
    camera: str | os.PathLike[str] | None = None,
    frame_size: Size | None = None,
    detector: bool = True,
) -> list[Path]:
    """Writes artefacts once all have reproduced the model, and returns their paths. PATH.json describes each.

    Args:
        out: a name that ends in .onnx chooses ONNX. A two-step model's detector then goes to NAME.detector.onnx.
        batch: the number of crops that a re-ID artefact takes, or of query boxes that a search artefact takes.
            By default it is 1, and for ONNX any number.
        portrait: make a search artefact, or a detector, for upright frames.
        camera: a video or folder, whose correction the artefact gets.
        frame_size: the height and width of the frames that an ONNX detector is for. By default, full HD.
        detector: false leaves the ONNX detector out.
    """
    path = Path(out).expanduser()
    as_onnx = _is_onnx(path)
    detector_path = path.parent / f"{path.stem}.detector{path.suffix}"
    if batch is not None and batch < 1:
        raise InputError(f"Export needs a batch of 1 or more, not {batch}.")
    if frame_size and (portrait or min(frame_size) < 1):
        raise InputError("Give either --portrait, or a --frame-size whose sides are 1 or more.")
    _check_names(path)
    kind = kind_of(run)
    if as_onnx:
        _check_onnx(run, kind)
    detector = detector and as_onnx and kind == TwoStepModel.kind
    if detector:
        _check_names(detector_path)
    elif frame_size:
        raise InputError("--frame-size is for a two-step run's ONNX detector, and this export has none. Leave it out.")
    footage = Path(camera).expanduser() if camera is not None else None
    files = camera_files(footage) if footage else []

    model = load(run, dtype="float32")
    notes = {}
    if footage:
        model, notes["statistics"] = at_camera(model, footage, files)
    elif model.per_camera:
        notes["statistics"] = OF_NO_CAMERA
    first_step = model.detector if detector and isinstance(model, TwoStepModel) else None
    if first_step and not isinstance(first_step, DetrDetector):
        if frame_size:
            raise InputError(f"--frame-size is for DETR, and the detector of {run} is another. Leave it out.")
        log.info("The run's detector is not written: use the file that it was made from.")
    if as_onnx:
        if isinstance(first_step, DetrDetector):
            notes["note"] = f"This describes crops. {detector_path.name} finds the people to crop."
        artefacts = {path: _onnx(embedder_plan(model.for_crops(), batch).with_notes(notes), batch or "N")}
    else:
        artefacts = {path: _jax(plan(model, batch or 1, portrait).with_notes(notes))}
    if isinstance(first_step, DetrDetector):
        finding = detector_plan(first_step, frame_size or (_FULL_HD[::-1] if portrait else _FULL_HD))
        artefacts[detector_path] = _onnx(finding.with_notes({"note": f"This finds people for {path.name}."}))
    _write(run, artefacts)
    if "statistics" in notes:
        log.info("%s", notes["statistics"])
    return list(artefacts)


def manual_of(path: Path) -> Path:
    return path.parent / f"{path.name}.json"


def _is_onnx(path: Path) -> bool:
    """A name that promises any format but psjax's two is refused."""
    if path.suffix.lower() == ".onnx":
        return True
    named_type = mimetypes.guess_type(path.name)[0]
    if path.suffix.lower() in _OTHER_MODEL_FORMATS or named_type not in (None, "application/octet-stream"):
        raise InputError(
            f"{path}: psjax writes a jax.export artefact or ONNX, not {path.suffix}. End the name in .jax or .onnx."
        )
    return False


def _check_names(path: Path) -> None:
    check_output(path, EXPORT)
    check_output(manual_of(path), EXPORT_MANUAL)


def _check_onnx(run: str | os.PathLike[str], kind: str) -> None:
    if kind == SearchModel.kind:
        raise InputError(
            f"{run} is a one-step search network, whose proposals, NMS and RoIAlign psjax cannot write as ONNX. "
            "End the name in .jax. ONNX is for re-ID runs, two-step runs, ready and fast."
        )


@jax.default_matmul_precision("highest")  # a GPU's default is coarser than float32
def _jax(plan: Plan) -> _Artefact:
    content = export.export(jax.jit(plan.function), platforms=_PLATFORMS)(*plan.example).serialize()
    content += EXPORT.stamp.encode()  # a flatbuffer's reader never looks past its end
    difference = plan.difference(jax.device_get(export.deserialize(content).call(*plan.example)))
    return _Artefact(bytes(content), {"jax": jax.__version__, "platforms": _PLATFORMS} | plan.manual, difference)


@jax.default_matmul_precision("highest")
def _onnx(plan: Plan, batch: int | str | None = None) -> _Artefact:
    from psjax.models.exporting.to_onnx import files

    inputs = dict(zip(plan.manual["inputs"], plan.example, strict=True))
    content = files.serialised(plan.function, inputs, EXPORT.stamp, batch)
    difference = plan.difference(files.outputs_of(content, inputs))
    return _Artefact(content, files.VERSIONS | plan.manual, difference)


def _write(run: str | os.PathLike[str], artefacts: dict[Path, _Artefact]) -> None:
    header = {"about": EXPORT_MANUAL.stamp, "format_version": FORMAT_VERSION}
    for path, (_, _, difference) in artefacts.items():
        if not difference <= _TOLERANCE:
            raise InputError(
                f"{path} would differ from the model of {run} by {difference:.2g}, so nothing was written."
            )
    with contextlib.ExitStack() as files:
        for path, (content, manual, difference) in artefacts.items():
            text = json.dumps(header | manual | {"largest_difference_from_model": difference}, indent=2)
            files.enter_context(output_file(manual_of(path), EXPORT_MANUAL)).write(text.encode() + b"\n")
            files.enter_context(output_file(path, EXPORT)).write(content)
