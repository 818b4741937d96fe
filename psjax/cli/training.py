"""What `python -m psjax.main` and `psjax adapt` share: config overrides in, a training out."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path


def parse_overrides(parser: argparse.ArgumentParser, rest: Sequence[str]) -> dict[str, str]:
    """The --config.FIELD=VALUE among the words that the parser did not know; any other is an error."""
    overrides, words = {}, iter(rest)
    for word in words:
        field, equals, value = word.removeprefix("--config.").partition("=")
        if not word.startswith("--config.") or (not equals and (value := next(words, "--")).startswith("--")):
            parser.error(f"expected --config.FIELD=VALUE, got {word}")
        overrides[field] = value
    return overrides


def train(config_name: str, overrides: dict[str, str], workdir: Path | None, distributed: bool) -> int:
    """Returns the exit status."""
    from psjax.recipes.config_files import find_config, load_config
    from psjax.training.distributed import join_processes
    from psjax.training.experiment import train_and_evaluate
    from psjax.training.interruption import Interrupted

    config = load_config(config_name, overrides)
    file, variant = find_config(config_name)
    workdir = workdir or Path("runs") / "_".join(filter(None, (file.stem, variant)))
    if distributed:
        join_processes()
    try:
        train_and_evaluate(config, workdir.expanduser())
    except Interrupted as interruption:
        logging.getLogger("psjax").warning("%s", interruption)
        return interruption.exit_status
    return 0
