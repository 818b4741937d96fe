"""`psjax index`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline.common.text import printable
from psjax.cli import arguments

SOME_FILES_FAILED = 1


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_run(parser)
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="an image, a video or a folder")
    parser.add_argument("--out", required=True, type=Path, metavar="INDEX", help="a new folder, or an index to add to")
    arguments.add_stride(parser)
    parser.add_argument("--images", choices=("scenes", "crops"), help="what stills are (default: crops to a re-ID run)")
    arguments.add_detector(parser)
    parser.add_argument("--boxes", type=Path, metavar="FOLDER", help="MOT files that have the videos' boxes")
    parser.add_argument("--pattern", metavar="TEXT", help="where a path names its camera, as '{camera}_*'")
    arguments.add_time_zone(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers then read the files")
    parser.add_argument(
        "--include-forgotten", action="store_true", help="also footage as old as what `forget --before` has removed"
    )


def run(options: Namespace) -> int:
    from input_pipeline.media.footage_files import by_kind
    from psjax.inference.indexing import build_index

    names = ("stride", "images", "detector", "boxes", "pattern", "time_zone", "scheduler", "include_forgotten")
    summary = build_index(options.run, options.sources, options.out, **{name: getattr(options, name) for name in names})
    print(
        f"Indexed {summary.indexed:,} files ({summary.frames:,} frames); {summary.unchanged:,} unchanged, "
        f"{len(summary.failures):,} failed in whole or part. The index holds {summary.detections:,} detections."
    )
    if summary.moved:
        print(
            f"Of the unchanged files, {summary.moved:,} were indexed at another place, and are now known by this one."
        )
    if summary.expired:
        print(f"Left out {summary.expired:,} files as old as what was forgotten. --include-forgotten indexes them.")
    if summary.passed_over:
        print(printable(f"Passed over as neither image nor video: {by_kind(summary.passed_over)}."))
    return SOME_FILES_FAILED if summary.failures else 0
