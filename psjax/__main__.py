"""The `psjax` command as a process; `python -m psjax` is the same."""

import sys

from psjax.cli import main
from psjax.cli.huge_pages import restart_with_huge_pages


def run() -> int:
    restart_with_huge_pages()
    return main()


if __name__ == "__main__":
    sys.exit(run())
