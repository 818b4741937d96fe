"""Where psjax keeps what it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    return Path(os.environ.get("PSJAX_CACHE") or "~/.cache/psjax").expanduser()
