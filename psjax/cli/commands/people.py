"""`psjax people`."""

import json
import logging
from argparse import ArgumentParser, Namespace

from input_pipeline.common.outputs import REPORT, check_output
from psjax.cli import arguments

_SHOWN = 30

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_index(parser)
    parser.add_argument(
        "--top", type=arguments.count, metavar="N", help=f"the N most seen (default: {_SHOWN}, and all in JSON)"
    )
    arguments.add_report(parser)
    arguments.add_json(parser)


def run(options: Namespace) -> None:
    from input_pipeline.common.text import counted
    from psjax.cli.text_tables import people_table
    from psjax.inference.people import people
    from psjax.inference.report import write_people_report
    from psjax.matching.opened_index import Index

    if options.report:
        check_output(options.report, REPORT)
    index, shown = Index(options.index), options.top or _SHOWN
    found = people(index, options.top if options.json else shown)
    if options.json:
        print(json.dumps(found, default=vars))
    else:
        print(people_table(found) if found else "The index holds nobody.", flush=True)
        if (rest := index.people_count - len(found)) > 0:
            log.info("And %s seen less, which --top shows.", counted(rest, "other"))
    if options.report:
        write_people_report(options.report, index, found[:shown])
        log.info("Report: %s", options.report)
