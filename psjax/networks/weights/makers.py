"""The files of `fast`: fetched once from their makers, and checked against a fixed digest."""

import hashlib
import http.client
import logging
import os
import urllib.request
from pathlib import Path
from typing import NamedTuple

from input_pipeline.common.cache import cache_folder
from input_pipeline.common.errors import InputError
from input_pipeline.common.writing import replacing

_WAIT_SECONDS = 30
_MOST_BYTES = 64 * 2**20

log = logging.getLogger(__name__)


class PublicFile(NamedTuple):
    name: str
    address: str
    sha256: str
    variable: str  # of the environment, which names a file to use instead


OSNET = PublicFile(
    "osnet_x0_25.pth",
    "https://huggingface.co/kaiyangzhou/osnet/resolve/a5c5cc037c24235cda3b21085b93ad77c9616224/"
    "osnet_x0_25_msmt17_combineall_256x128_amsgrad_ep150_stp60_lr0.0015_b64_fb10_softmax_labelsmooth_flip_jitter.pth",
    "cf55163d78fc44c62c82f85ab62d39f10438679b5abe8c698ae08cfa84aa6e18",
    "PSJAX_OSNET_WEIGHTS",
)
YOLOX = PublicFile(
    "yolox_nano.onnx",
    "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx",
    "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    "PSJAX_YOLOX_WEIGHTS",
)


def fetched(file: PublicFile) -> Path:
    """The user's own file if the variable is set, or else the copy in the cache."""
    if given := os.environ.get(file.variable):
        path = Path(given).expanduser()
        if not path.is_file():
            raise InputError(f"{file.variable} names {path}, which is not a file. Correct it, or unset it.")
        return path
    path = cache_folder("weights") / file.name
    if path.is_file() and _is_right(path.read_bytes(), file):
        return path
    log.info("Downloading %s", file.address)
    try:
        with urllib.request.urlopen(file.address, timeout=_WAIT_SECONDS) as answer:
            content = answer.read(_MOST_BYTES)
        if not _is_right(content, file):
            raise _failure(file, f"its SHA-256 is not {file.sha256}")
        with replacing(path) as partial:
            partial.write(content)
    except (OSError, http.client.HTTPException) as error:
        raise _failure(file, str(error)) from error
    return path


def _is_right(content: bytes, file: PublicFile) -> bool:
    return hashlib.sha256(content).hexdigest() == file.sha256


def _failure(file: PublicFile, reason: str) -> InputError:
    return InputError(
        f"Could not download {file.address} ({reason}). Fetch it another way and name it in {file.variable}, "
        "or use the model ready, which does not need it."
    )
