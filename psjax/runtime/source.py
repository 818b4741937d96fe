"""Which source code this process runs. `psjax/__init__.py` imports this before any network's code."""

import hashlib
from pathlib import Path

VERSION = "0.8.0"

_TRACED_PACKAGES = "runtime", "ops", "networks", "models"


def digest() -> str:
    """Of the files on disk that decide what a network computes."""
    result = hashlib.sha256()
    for package in _TRACED_PACKAGES:
        for file in sorted(Path(__file__).parents[1].glob(f"{package}/**/*.py")):
            result.update(file.read_bytes())
    return result.hexdigest()


DIGEST_AT_IMPORT = digest()


def is_unchanged() -> bool:
    """False after an edit or an upgrade. The process may then run a mix of old modules and new ones."""
    return digest() == DIGEST_AT_IMPORT
