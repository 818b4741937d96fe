"""Huge pages for a command's large buffers.

XLA on a CPU asks the system for a step's scratch space anew each time. In ordinary pages, that can take as long as the
arithmetic. The C library reads its setting only when a process starts.
"""

import os
import sys

_SETTING = "glibc.malloc.hugetlb"


def restart_with_huge_pages() -> None:
    """Starts this command again with the setting, on Linux, unless the user has chosen a value."""
    tunables, arguments = os.environ.get("GLIBC_TUNABLES", ""), sys.argv[1:]
    is_own_process = arguments and sys.orig_argv[-len(arguments) :] == arguments  # not so under IPython's %run
    if sys.platform == "linux" and is_own_process and _SETTING not in tunables:
        os.environ["GLIBC_TUNABLES"] = f"{tunables}:{_SETTING}=1".lstrip(":")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
