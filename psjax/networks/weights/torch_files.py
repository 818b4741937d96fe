"""The weights in a file of `torch.save`, in its zip or its legacy container, read without PyTorch."""

import codecs
import dataclasses
import functools
import io
import math
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from input_pipeline.common.errors import InputError
from psjax.networks.weights.files import read_safetensors
from psjax.networks.weights.plain_pickles import MAX_NAME, Global, PlainUnpickler, Refusal

MAX_BYTES = 2**31  # of a file, and of its weights as float32
MAX_TENSORS = 20_000
_MAX_LISTING = 2**23  # bytes of a zip's directory, or of the pickles
_MAX_AXES = 8
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_SAFETENSORS_START = b'\0\0\0\0{"'  # the high half of its header's length, and that header's first bytes
_TYPES = {
    f"torch.{name}Storage": np.dtype(dtype)
    for name, dtype in {
        **{"Float": "<f4", "Double": "<f8", "Half": "<f2", "BFloat16": np.dtype(jnp.bfloat16).name, "Bool": "?"},
        **{"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1"},
    }.items()
}
# Scores and options that training scripts save beside the weights. Each is read as None.
_PASSED_OVER = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *("numpy.dtype", "numpy.ndarray", "_codecs.encode", "argparse.Namespace", "torch.Size", "torch.device"),
)
_MALFORMED = (
    *(ValueError, TypeError, LookupError, AttributeError, EOFError, OverflowError, OSError, RuntimeError),
    *(struct.error, zipfile.BadZipFile),
)


@dataclasses.dataclass(frozen=True)
class _Storage:
    key: str
    dtype: np.dtype
    count: int

    @property
    def bytes(self) -> int:
        return self.count * self.dtype.itemsize


@dataclasses.dataclass(frozen=True)
class _Tensor:
    """A view that lies within its storage. Offsets and strides count elements."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _File(io.BufferedReader):
    """Refuses a read of more than `limit` bytes, whatever length a header claims."""

    limit = _MAX_LISTING

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > self.limit:
            raise Refusal(f"its list of contents is larger than the limit of {self.limit:,} bytes")
        return super().read(size)


def read_torch_weights(path: Path) -> dict[str, np.ndarray]:
    """The file's state dict as float32, bare or from under `model` or `state_dict`, without a leading `module.`.

    A safetensors file is read too.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file. Name a checkpoint that PyTorch wrote, such as a .pth file.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Refusal(f"it is larger than the limit of {MAX_BYTES:,} bytes")
        with _File(io.FileIO(path)) as file:
            start = file.peek(262)
            _refuse_other_kinds(path, start)
            if start[4:10] == _SAFETENSORS_START:
                return _from_safetensors(path)
            return _arrays(*(_zip_contents if start[:2] == b"PK" else _legacy_contents)(file))
    except Refusal as error:
        raise InputError(f"{path}: refused, since {error}. Save the model's state_dict() alone.") from error
    except PermissionError:
        raise
    except _MALFORMED as error:
        raise InputError(
            f"{path}: not a whole PyTorch checkpoint ({str(error)[:100]}). Download or copy it again."
        ) from error


def _refuse_other_kinds(path: Path, start: bytes) -> None:
    """What a download often gives in place of a checkpoint."""
    if start[257:262] == b"ustar" or start[:2] == b"\x1f\x8b":
        raise InputError(
            f"{path} is an archive. Unpack it and name the checkpoint inside. If it is one of torchvision's "
            "oldest files, backbone.weights=imagenet gives the same weights."
        )
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull` in its repository.")
    if start.removeprefix(codecs.BOM_UTF8).lstrip().lower().startswith((b"<!", b"<htm", b"<head", b"<?xml")):
        raise InputError(f"{path} is a web page, not the weights. Download the file in a browser.")


def _from_safetensors(path: Path) -> dict[str, np.ndarray]:
    saved = read_safetensors(str(path), "Download or copy it again")
    return {name.removeprefix("module."): value.astype(np.float32) for name, value in saved.items()}


def _zip_contents(file: _File) -> tuple[Any, Callable[[_Storage], bytes]]:
    """The saved object, and a reader of its storages."""
    archive = zipfile.ZipFile(file)
    folder, file.limit = archive.namelist()[0].partition("/")[0], MAX_BYTES

    def member(name: str, limit: int) -> bytes:
        entry = archive.getinfo(f"{folder}/{name}")
        if entry.compress_type != zipfile.ZIP_STORED or max(entry.file_size, entry.compress_size) > limit:
            raise Refusal(f"its {name[:80]!r} is compressed, or larger than it may be")
        return archive.read(entry)

    if f"{folder}/byteorder" in archive.namelist() and member("byteorder", 16) != b"little":
        raise Refusal("it was written on a big-endian machine")
    saved = _unpickler({}).load(io.BytesIO(member("data.pkl", _MAX_LISTING)))
    return saved, lambda storage: member(f"data/{storage.key}", storage.bytes)


def _legacy_contents(file: _File) -> tuple[Any, Callable[[_Storage], bytes]]:
    """Five pickles, then each storage after its length."""
    storages: dict[str, _Storage] = {}
    pickles, unpickler = io.BytesIO(file.read(_MAX_LISTING)), _unpickler(storages)
    if pickles.getvalue()[:1] != b"\x80" or unpickler.load(pickles) != _LEGACY_MAGIC:
        raise ValueError("it does not begin as one")
    _, _, saved, keys = (unpickler.load(pickles) for _ in range(4))
    starts, end, file.limit = {}, pickles.tell(), MAX_BYTES
    for key in map(_key, keys):
        starts[key], end = end, end + 8 + storages[key].bytes
    if end != (size := file.seek(0, io.SEEK_END)):
        raise ValueError(f"it has {size:,} bytes, and should have {end:,}")

    def read(storage: _Storage) -> bytes:
        file.seek(starts[storage.key])
        if struct.unpack("<q", file.read(8)) != (storage.count,):
            raise ValueError("a storage's length is not the one listed")
        return file.read(storage.bytes)

    return saved, read


def _unpickler(storages: dict[str, _Storage]) -> PlainUnpickler:
    """It lists what it meets in `storages`."""

    def storage(identifier: tuple[Any, ...]) -> _Storage:
        kind, dtype, key, _, count, view = (*identifier[:6], None)[:6]
        if kind != "storage" or not isinstance(dtype, Global) or view is not None:
            raise Refusal("it holds objects other than tensors")
        found = _Storage(_key(key), _TYPES[dtype.name], *_counts((count,)))
        if storages.setdefault(found.key, found) != found:
            raise ValueError("it describes one storage in two ways")
        return found

    builders: dict[str, Callable[..., Any]] = dict.fromkeys((*_PASSED_OVER, *_TYPES), lambda *_: None)
    builders |= {"torch._utils._rebuild_tensor": _tensor, "torch._utils._rebuild_tensor_v2": _tensor}
    return PlainUnpickler(builders | {"torch._utils._rebuild_parameter": lambda tensor, *_: tensor}, storage)


def _tensor(storage: _Storage, offset: Any, shape: Any, strides: Any, *_: Any) -> _Tensor:
    tensor = _Tensor(storage, _counts((offset,))[0], _counts(shape), _counts(strides))
    last = offset + sum((side - 1) * stride for side, stride in zip(shape, strides, strict=True))
    if not isinstance(storage, _Storage) or (all(shape) and last >= storage.count):
        raise ValueError("a tensor reaches past its storage")
    return tensor


def _key(key: Any) -> str:
    if not isinstance(key, str) or len(key) > MAX_NAME:
        raise ValueError("a storage has no name")
    return key


def _counts(values: Any) -> tuple[int, ...]:
    if len(values) > _MAX_AXES or not all(type(value) is int and 0 <= value <= MAX_BYTES for value in values):
        raise ValueError("a tensor has an impossible size")
    return tuple(values)


def _arrays(saved: Any, read: Callable[[_Storage], bytes]) -> dict[str, np.ndarray]:
    """Only the storages of the state dict are read, and none before the limits are checked."""
    if isinstance(saved, dict):
        saved = next((saved[key] for key in ("model", "state_dict") if isinstance(saved.get(key), dict)), saved)
    if not isinstance(saved, dict) or not saved or not all(isinstance(each, _Tensor) for each in saved.values()):
        raise Refusal("it has no dictionary of tensors, either bare or under 'model' or 'state_dict'")
    tensors = {name.removeprefix("module."): tensor for name, tensor in saved.items()}
    if len(tensors) < len(saved):
        raise Refusal("it has one weight both with and without 'module.' before its name")
    stored = sum(storage.bytes for storage in {tensor.storage for tensor in tensors.values()})
    if len(tensors) > MAX_TENSORS or max(stored, sum(4 * math.prod(t.shape) for t in tensors.values())) > MAX_BYTES:
        raise Refusal(f"its weights pass the limit of {MAX_TENSORS:,} tensors or {MAX_BYTES:,} bytes")

    @functools.cache
    def elements(storage: _Storage) -> np.ndarray:
        return np.frombuffer(read(storage), storage.dtype, storage.count)

    def array(tensor: _Tensor) -> np.ndarray:
        strides = [stride * tensor.storage.dtype.itemsize for stride in tensor.strides]
        view = np.lib.stride_tricks.as_strided(elements(tensor.storage)[tensor.offset :], tensor.shape, strides)
        with np.errstate(all="ignore"):  # whoever uses a weight checks that it is finite
            return view.astype(np.float32, order="C")

    return {name: array(tensor) for name, tensor in tensors.items()}
