"""Training: python -m psjax.main --config=configs/demo.py [--workdir=DIR] [--config.FIELD=VALUE ...]"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from psjax.cli.console import run_command
from psjax.cli.huge_pages import restart_with_huge_pages
from psjax.cli.training import parse_overrides, train


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m psjax.main",
        description="Train and score a model. The same command again resumes the run.",
        epilog="--config.FIELD=VALUE sets any field of psjax/defaults.py.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", required=True, metavar="FILE[:VARIANT]", help="a file, or a shipped config's name")
    parser.add_argument("--workdir", type=Path, help="the run's folder; by default runs/<config name>")
    parser.add_argument("--distributed", action="store_true", help="be one process of several: see launch/")
    options, rest = parser.parse_known_args(arguments)
    overrides = parse_overrides(parser, rest)
    return run_command(lambda: train(options.config, overrides, options.workdir, options.distributed))


if __name__ == "__main__":
    restart_with_huge_pages()
    sys.exit(main())
