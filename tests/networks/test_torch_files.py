"""The reader of PyTorch's files: what torch.save wrote, and what it would never write."""

import contextlib
import io
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest

from psjax import InputError
from psjax.networks.weights import plain_pickles, torch_files
from psjax.networks.weights.torch_files import read_torch_weights
from tests.support.answers import questions
from tests.support.helpers import assert_trees_equal
from tests.support.torch_writing import call, dictionary, tensor, value, write_zip

FILES = {name: questions.read("peers")[f"files/{name}"].tobytes() for name in ("zip", "legacy")}
LEGACY_START = FILES["legacy"][: FILES["legacy"].index(b"\x80\x02}q\x00(X\t\x00\x00\x00optimizer")]
ONE = tensor("0", 4, (4,), (1,))


def read(path, data):
    path.write_bytes(data)
    return read_torch_weights(path)


@pytest.mark.parametrize("container", FILES)
def test_both_containers_give_what_was_saved(tmp_path, container):
    assert_trees_equal(read(tmp_path / "w.pth", FILES[container]), questions.saved_tensors())


def test_python_2s_strings_long_integers_and_ordered_dictionaries_are_read(tmp_path):
    def text(raw):
        return b"U%c%s" % (len(raw), raw)

    storage = b"(" + text(b"storage") + b"ctorch\nFloatStorage\n" + text(b"94") + text(b"cuda:0") + b"\x8a\x01\x02NtQ"
    weight = call("torch._utils._rebuild_tensor_v2", storage, b"K\x00", b"\x8a\x01\x02\x85", b"K\x01\x85", b"\x89")
    weights = call("collections.OrderedDict", b"]](" + text(b"caf\xe9") + weight + b"ea")
    saved = b"\x80\x02}(" + text(b"optimizer") + b"}I140234567890123\nNs" + text(b"model") + weights + b"u."
    data = (
        LEGACY_START + saved + b"\x80\x02]" + text(b"94") + b"a." + np.int64(2).tobytes() + np.float32([3, 4]).tobytes()
    )
    assert_trees_equal(read(tmp_path / "w.pth", data), {"café": np.array([3, 4])})


def test_no_function_that_a_file_names_is_called(tmp_path):
    marker = tmp_path / "made"
    argument = value(str(marker))
    named = [call("os.mkdir", argument), value("os") + value("mkdir") + b"\x93(" + argument + b"tR"]
    for opcodes in (*named, b"(" + argument + b"ios\nmkdir\n", call("torch.storage._load_from_bytes", argument)):
        with pytest.raises(InputError, match=r"refused, since it (asks for '(os|torch)\.|uses the pickle opcode INST)"):
            read_torch_weights(write_zip(tmp_path / "w.pth", dictionary({"model": opcodes})))
        for start in (LEGACY_START, b""):
            with pytest.raises(InputError, match="refused"):
                read(tmp_path / "w.pth", start + b"\x80\x02" + opcodes + b".")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("opcodes", "message"),
    [
        (dictionary({"w": tensor("0", 4, (5,), (1,))}), "past its storage"),
        (dictionary({"w": tensor("0", 4, (2,), (1,), offset=3)}), "past its storage"),
        (dictionary({"w": tensor("0", 4, (2,), (-1,))}), "impossible size"),
        (dictionary({"w": tensor("0", 4, (2**62, 4), (0, 1))}), "impossible size"),
        (dictionary({"w": tensor("0", 4, (2**30, 4), (0, 1))}), "pass the limit"),
        (dictionary({"w": tensor("0", 2**20, (2**20,), (1,))}), "not a whole"),
        (dictionary({"w": tensor("0", 2, (2,), (1,))}), "larger than it may be"),
        (dictionary({"w": ONE, "v": tensor("0", 8, (8,), (1,))}), "in two ways"),
        (dictionary({"w": ONE, "module.w": ONE}), "with and without"),
        (dictionary({"w": ONE, "epoch": value(3)}), "no dictionary of tensors"),
        (b"Nr\xff\xff\xff\xff", "no dictionary of tensors"),  # pickle itself would make a memo of that length
        (b"X\xff\xff\xff\x7fshort", "not a whole"),
        (b"}N" + b"\x85" * 20_000 + b"Ns", "no dictionary of tensors"),  # a key nested too deeply to hash
        (b"}N" + b"q\x00h\x00\x86" * 200 + b"Ns", "no dictionary of tensors"),  # a key of 2^200 leaves
        (
            value([("k", 0)] * 1000) + b"q\x09" + call("collections.OrderedDict", b"h\x09") * 600,
            "longer than the limit",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_lies_about_sizes_is_refused_with_little_memory(tmp_path, opcodes, message):
    path = write_zip(tmp_path / "w.pth", opcodes, {"0": np.arange(4)})
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        with pytest.raises(InputError, match=f"w.pth: .*{message}"):
            read_torch_weights(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23


def test_archives_and_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    path, weights = tmp_path / "w.pth", (dictionary({"w": ONE}), {"0": np.arange(4)})
    with pytest.raises(InputError, match="no such file"):
        read_torch_weights(tmp_path)
    with pytest.raises(InputError, match="is compressed"):
        read_torch_weights(write_zip(path, *weights, zipfile.ZIP_DEFLATED))
    with tarfile.open(path, "w") as archive:
        archive.addfile(tarfile.TarInfo("storages"))
    with pytest.raises(InputError, match="is an archive"):
        read_torch_weights(path)
    with path.open("wb") as file:
        file.truncate(torch_files.MAX_BYTES + 1)  # sparse
    with pytest.raises(InputError, match="larger than the limit"):
        read_torch_weights(path)
    for owner, limit in ((plain_pickles, "MAX_STEPS"), (torch_files, "MAX_TENSORS"), (torch_files._File, "limit")):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="the limit of 0"):
            patch.setattr(owner, limit, 0)
            read_torch_weights(write_zip(path, *weights))


@pytest.mark.parametrize("container", FILES)
def test_a_truncated_file_is_refused(tmp_path, container):
    data = FILES[container]
    for length in (*range(0, len(data), 13), len(data) - 1):
        with pytest.raises(InputError):
            read(tmp_path / "w.pth", data[:length])


def damaged(data, rng):
    """With a few bytes changed, dropped, or copied from elsewhere."""
    data = bytearray(data)
    for start, source, length in rng.integers([len(data), len(data), 9], size=(rng.integers(1, 4), 3)):
        replacements = rng.bytes(1), b"\xff" * length, data[source : source + length]
        new = replacements[rng.integers(3)]
        data[start : start + (len(new) if rng.random() < 0.7 else length)] = new
    return bytes(data)


def fuzz(path, rng, rounds):
    """Counts the files that were read and those that were refused. Any other outcome raises."""
    with zipfile.ZipFile(io.BytesIO(FILES["zip"])) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    outcomes = [0, 0]
    for number in range(rounds):
        if number % 3:
            path.write_bytes(damaged(FILES["zip" if number % 3 == 1 else "legacy"], rng))
        else:  # past the zip's checksums
            with zipfile.ZipFile(path, "w") as archive:
                for name, data in members.items():
                    archive.writestr(name, damaged(data, rng) if name.endswith(".pkl") else data)
        try:
            assert all(weight.dtype == np.float32 for weight in read_torch_weights(path).values())
            outcomes[0] += 1
        except InputError:
            outcomes[1] += 1
    return outcomes


@pytest.mark.filterwarnings("ignore:.*invalid .*escape sequence")
def test_a_damaged_file_is_read_or_refused_and_nothing_else(tmp_path, rng):
    assert min(fuzz(tmp_path / "w.pth", rng, 900)) > 30
