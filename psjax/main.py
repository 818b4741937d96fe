"""Training: python -m psjax.main --config=configs/demo.py [--workdir=DIR] [--config.FIELD=VALUE ...]"""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from psjax.cli.console import run_command
from psjax.cli.huge_pages import restart_with_huge_pages
from psjax.recipes.config_files import find_config, load_config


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
    overrides, words = {}, iter(rest)
    for word in words:
        field, equals, value = word.removeprefix("--config.").partition("=")
        if not word.startswith("--config.") or (not equals and (value := next(words, "--")).startswith("--")):
            parser.error(f"expected --config.FIELD=VALUE, got {word}")
        overrides[field] = value
    return run_command(lambda: _train(options, overrides))


def _train(options: argparse.Namespace, overrides: dict[str, str]) -> int:
    config = load_config(options.config, overrides)
    file, variant = find_config(options.config)
    workdir = options.workdir or Path("runs") / "_".join(filter(None, (file.stem, variant)))
    if options.distributed:
        from psjax.training.distributed import join_processes

        join_processes()
    from psjax.training.experiment import train_and_evaluate
    from psjax.training.interruption import Interrupted

    try:
        train_and_evaluate(config, workdir.expanduser())
    except Interrupted as interruption:
        logging.getLogger("psjax").warning("%s", interruption)
        return interruption.exit_status
    return 0


if __name__ == "__main__":
    restart_with_huge_pages()
    sys.exit(main())
