"""`psjax detect`."""

import dataclasses
import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from psjax.cli import arguments

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "People are numbered from left to right in each picture, as `psjax search --person` takes them."
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, ready, fast, or an index for its model")
    parser.add_argument("source", type=Path, metavar="IMAGE_OR_VIDEO")
    parser.add_argument("--at", type=arguments.time, metavar="TIME", help="one moment of the video, such as 0:07")
    parser.add_argument("--draw", type=Path, metavar="FILE", help="save a .png or .jpg, or an .mp4 of a whole video")
    arguments.add_detector(parser)
    arguments.add_stride(parser)
    arguments.add_json(parser)


def run(options: Namespace) -> None:
    from input_pipeline.common.boxes import box_text
    from input_pipeline.media.times import clock
    from psjax.cli.text_tables import table
    from psjax.inference.detecting import detect

    found = detect(options.run, options.source, options.at, options.draw, options.stride, options.detector)
    if options.json:
        print(json.dumps([dataclasses.asdict(each) for each in found]))
    elif found:
        rows = [("time", "person", "score", "box")]
        rows += [(clock(f.seconds or 0, 2), str(f.person), f"{f.score:.2f}", box_text(f.box)) for f in found]
        print(table([row[1:] for row in rows] if found[0].seconds is None else rows))
    else:
        print("Nobody was found.")
    if options.draw:
        log.info("Drawn: %s", options.draw)
