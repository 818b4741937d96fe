"""What the test workers make once, and share."""

import os
import shutil
from pathlib import Path

import filelock


def shared(name):
    return Path(os.environ["PSJAX_TESTS_FOLDER"], name).resolve()


def made_once(path, make):
    """By whichever worker asks first."""
    with filelock.FileLock(f"{path}.lock"):
        if not (done := Path(f"{path}.done")).exists():
            make()
            done.touch()
    return path


def unpack_released(name, folder):
    """Files that an earlier release wrote. The script beside each archive says how."""
    shutil.unpack_archive(Path(__file__).parent / f"released/{name}.tar.xz", folder, filter="data")
    return folder
