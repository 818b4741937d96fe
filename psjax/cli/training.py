"""What `python -m psjax.main` and `psjax adapt` share: config overrides in, a training out."""

import argparse
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

_RUNS = Path("runs")
_SOME_RUNS_FAILED = 1

log = logging.getLogger(__name__)


def parse_overrides(parser: argparse.ArgumentParser, rest: Sequence[str]) -> dict[str, str]:
    """The --config.FIELD=VALUE among the words that the parser did not know; any other is an error."""
    overrides: dict[str, str] = {}
    words = iter(rest)
    for word in words:
        field, equals, value = word.removeprefix("--config.").partition("=")
        if not equals:  # the value is the next word
            value = next(words, "--")
        if not word.startswith("--config.") or (not equals and value.startswith("--")):
            parser.error(f"expected --config.FIELD=VALUE, got {word}")
        if field in overrides:
            parser.error(f"--config.{field} is given twice. Keep the one that you mean")
        overrides[field] = value
    return overrides


def train(config_name: str, overrides: dict[str, str], workdir: Path | None, distributed: bool) -> int:
    """Returns the exit status."""
    from psjax.recipes.config_files import load_config, run_name
    from psjax.training.experiment import train_and_evaluate

    config = load_config(config_name, overrides)

    def work() -> int:
        train_and_evaluate(config, (workdir or _RUNS / run_name(config_name, config.seed)).expanduser())
        return 0

    return _until_interrupted(work, distributed)


def train_rows(
    config_name: str,
    overrides: dict[str, str],
    table: str,
    seeds: Sequence[int],
    folder: Path | None,
    distributed: bool,
) -> int:
    """Trains a table and prints it. Returns the exit status."""
    import jax

    from psjax.cli.score_tables import format_rows
    from psjax.training.ablations.comparison import compare
    from psjax.training.ablations.running import train_table

    def work() -> int:
        rows, failed = train_table(config_name, overrides, table, seeds, (folder or _RUNS).expanduser())
        finished = [row for row in rows if row not in failed]
        if finished and jax.process_index() == 0:
            print(format_rows(compare(finished)))
        if failed:
            log.error("Not in the table, since they failed: %s.", ", ".join(map(str, failed)))
        return _SOME_RUNS_FAILED if failed else 0

    return _until_interrupted(work, distributed)


def _until_interrupted(work: Callable[[], int], distributed: bool) -> int:
    from psjax.training.distributed import join_processes
    from psjax.training.interruption import Interrupted

    if distributed:
        join_processes()
    try:
        return work()
    except Interrupted as interruption:
        log.warning("%s", interruption)
        return interruption.exit_status
