"""The `psjax` command as a process; `python -m psjax` is the same."""

import sys

from psjax.cli import main
from psjax.cli.process import start_command_process


def run() -> int:
    start_command_process()
    return main()


if __name__ == "__main__":
    sys.exit(run())
