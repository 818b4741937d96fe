"""Training: python -m psjax.main --config=configs/demo.py [--workdir=DIR] [--config.FIELD=VALUE ...]"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from psjax.cli.console import run_command
from psjax.cli.process import prepare_for_command, restart_with_huge_pages
from psjax.cli.training import parse_overrides, train, train_rows


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m psjax.main",
        description="Train and score a model. The same command again resumes the run.",
        epilog="--config.FIELD=VALUE sets any field of psjax/defaults.py.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--config", required=True, metavar="FILE[:VARIANT,...]", help="a file, or a shipped config's name"
    )
    parser.add_argument("--workdir", type=Path, help="the run's folder; by default runs/CONFIG_VARIANTS_SEED")
    parser.add_argument(
        "--table", help="train a table of the paper's, by its number or as 'ROW ROW ...', under --workdir"
    )
    parser.add_argument("--seeds", type=int, nargs="+", metavar="SEED", help="for --table (default 0 1 2)")
    parser.add_argument("--distributed", action="store_true", help="be one process of several: see launch/")
    options, rest = parser.parse_known_args(arguments)
    overrides = parse_overrides(parser, rest)
    prepare_for_command(trains=True)
    if options.table is not None:
        table = options.table, options.seeds or (0, 1, 2), options.workdir
        return run_command(lambda: train_rows(options.config, overrides, *table, options.distributed))
    if options.seeds:
        parser.error("--seeds is for --table. For one run, use --config.seed=N")
    return run_command(lambda: train(options.config, overrides, options.workdir, options.distributed))


if __name__ == "__main__":
    restart_with_huge_pages()
    sys.exit(main())
