"""`psjax search`."""

import dataclasses
import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline.media.images import read_image
from psjax.cli import arguments
from psjax.runs.outputs import REPORT, check_output

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument("--query", required=True, type=Path, metavar="IMAGE", help="a scene, or a tight crop")
    parser.add_argument("--box", type=arguments.box, metavar="X1,Y1,X2,Y2", help="the person in the scene")
    parser.add_argument("--top", type=arguments.count, default=10, metavar="N", help="how many hits (default 10)")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a page with pictures")
    arguments.add_json(parser)


def run(options: Namespace) -> None:
    from psjax.inference import presenting, report, searching

    if options.report:
        check_output(options.report, REPORT)
    hits = searching.search(options.index, read_image(options.query), options.box, options.top)
    print(json.dumps([dataclasses.asdict(hit) for hit in hits]) if options.json else presenting.table(hits))
    if options.report:
        report.write_report(options.report, options.index, options.query, options.box, hits)
        log.info("Report: %s", options.report)
