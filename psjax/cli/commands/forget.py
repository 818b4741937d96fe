"""`psjax forget`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from psjax.cli import arguments

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument(
        "sources", nargs="+", type=Path, metavar="SOURCE", help="an indexed file or folder, even if gone"
    )


def run(options: Namespace) -> None:
    from input_pipeline.common.text import counted
    from psjax.inference.upkeep import forget

    done = forget(options.index, options.sources)
    print(
        f"Forgot {counted(len(done.files), 'file')} with {counted(done.detections, 'detection')}, and removed "
        f"{counted(done.cached_frames, 'frame')} and {counted(done.prepared_sets, 'prepared set')} from the cache.\n"
        "The footage itself is untouched, as are reports, exported tracks and runs that were adapted to it."
    )
    if done.unchecked:
        log.warning(
            "%s could not be read any more. The cache may keep boxes, but no picture or name, of frames that this "
            "index did not note. Delete its folder `detections` to be sure.",
            counted(len(done.unchecked), "file"),
        )
