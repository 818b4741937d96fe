"""Setting the process up for a command: memory, JAX's environment variables and the log.

JAX reads its variables when it is imported, so all of this comes first. A variable that the user has set stays.
"""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence

from psjax.cli.console import LogAboveProgressBars

_HUGE_PAGES = "glibc.malloc.hugetlb"
# Freed memory stays with the process, so that each train step finds its scratch space ready.
_KEEP_MEMORY = ("glibc.malloc.mmap_max=0", "glibc.malloc.trim_threshold=8000000000", "glibc.malloc.arena_max=1")
_TRAINING_COMMANDS = ("adapt",)


def start_command_process() -> None:
    """For the `psjax` command as a process of its own. A program that calls `cli.main` gets none of this."""
    restart_with_huge_pages()
    os.environ.setdefault("PSJAX_KEEP_TRACES", "1")
    if not is_training(sys.argv[1:]):
        os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")  # a CPU then works on two frames at once
    atexit.register(gc.freeze)  # so that Python does not look through every object once more before it ends


def prepare_for_command(trains: bool) -> None:
    """For every command, however it was started."""
    if not trains:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # only training needs most of a GPU's memory
    collect_garbage_seldom()
    for package in ("psjax", "input_pipeline"):
        logger = logging.getLogger(package)
        logger.handlers = [LogAboveProgressBars()]
        logger.propagate = False
        logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax and TFDS


def is_training(arguments: Sequence[str]) -> bool:
    """For the arguments of the `psjax` command."""
    return len(arguments) > 0 and arguments[0] in _TRAINING_COMMANDS


def collect_garbage_seldom() -> None:
    """Tracing makes millions of objects, and at Python's own pace a sixth of its time goes to looking through them."""
    gc.set_threshold(50_000)


def restart_with_huge_pages() -> None:
    """Starts this process again with huge pages, on Linux.

    XLA on a CPU asks the system for a step's scratch space anew each time. In ordinary pages, that can take as long as
    the arithmetic. The C library reads its setting only when a process starts.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    arguments = sys.argv[1:]
    is_own_process = arguments and sys.orig_argv[-len(arguments) :] == arguments  # not so under IPython's %run
    if sys.platform == "linux" and is_own_process and _HUGE_PAGES not in tunables:
        added = [f"{_HUGE_PAGES}=1", *(_KEEP_MEMORY if is_training(arguments) else ())]
        os.environ["GLIBC_TUNABLES"] = ":".join(filter(None, [tunables, *added]))
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
