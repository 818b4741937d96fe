"""The `psjax` command as a process; `python -m psjax` is the same."""

import atexit
import gc
import os
import sys

from psjax.cli import main
from psjax.cli.huge_pages import restart_with_huge_pages


def run() -> int:
    restart_with_huge_pages()
    os.environ.setdefault("PSJAX_KEEP_TRACES", "1")
    if sys.argv[1:2] != ["adapt"]:  # a CPU then works on two frames at once, and not on one after the other
        os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")
    atexit.register(gc.freeze)  # so that Python does not look through every object once more before it ends
    return main()


if __name__ == "__main__":
    sys.exit(run())
