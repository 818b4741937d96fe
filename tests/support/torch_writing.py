"""Files in torch.save's zip container, written by hand so that a test can make them wrong."""

import pickle
import zipfile

import numpy as np


def value(plain):
    """The opcodes that push a plain value."""
    return pickle.dumps(plain, 2)[2:-1]


def call(name, *arguments):
    return b"c%s\n%s\n(%stR" % (*name.encode().rsplit(b".", 1), b"".join(arguments))


def tensor(key, count, shape, strides, offset=0):
    storage = b"(" + value("storage") + b"ctorch\nFloatStorage\n" + value(key) + value("cpu") + value(count) + b"tQ"
    return call("torch._utils._rebuild_tensor_v2", storage, value(offset), value(shape), value(strides))


def dictionary(entries):
    return b"}(" + b"".join(value(name) + opcodes for name, opcodes in entries.items()) + b"u"


def write_zip(path, opcodes, storages=(), compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02" + opcodes + b".")
        for key, data in dict(storages).items():
            archive.writestr(f"archive/data/{key}", np.asarray(data, np.float32).tobytes())
    return path


def write_weights(path, weights):
    arrays = {name: np.array(each, np.float32, order="C") for name, each in weights.items()}
    tensors = {name: tensor(name, x.size, x.shape, tuple(s // 4 for s in x.strides)) for name, x in arrays.items()}
    return write_zip(path, dictionary({"model": dictionary(tensors)}), arrays)
