"""`psjax forget`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from psjax.cli import arguments

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument(
        "sources", nargs="*", type=Path, metavar="SOURCE", help="an indexed file or folder, even if gone"
    )
    parser.add_argument("--before", metavar="DATE", help="files that end before a date, or a date and time")
    parser.add_argument("--missing", action="store_true", help="files that no longer exist")


def run(options: Namespace) -> None:
    from input_pipeline.common.text import counted
    from psjax.inference.upkeep import forget

    done = forget(options.index, options.sources, before=options.before, missing=options.missing)
    print(
        f"Forgot {counted(len(done.files), 'file')} with {counted(done.detections, 'detection')}, and removed "
        f"{counted(done.cached_frames, 'frame')} and {counted(done.prepared_sets, 'prepared set')} from the cache.\n"
        "The footage itself is untouched, as are reports, exported tracks and runs that were adapted to it."
    )
    if done.across_the_time:
        log.info("Kept whole: %s from before that time to after it.", counted(done.across_the_time, "file"))
    if done.without_clock:
        log.warning("Kept: %s without a clock. Forget those by name.", counted(done.without_clock, "file"))
