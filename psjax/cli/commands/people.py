"""`psjax people`."""

import json
import logging
from argparse import ArgumentParser, Namespace

from psjax.cli import arguments
from psjax.runs.outputs import REPORT, check_output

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
    from psjax.inference.opened_index import Index
    from psjax.inference.people import people
    from psjax.inference.presenting import counted, people_table
    from psjax.inference.report import write_people_report

    if options.report:
        check_output(options.report, REPORT)
    index, shown = Index(options.index), options.top or _SHOWN
    found = people(index, options.top if options.json else shown)
    if options.json:
        print(json.dumps(found, default=vars))
    else:
        print(people_table(found) if found else "The index holds nobody.", flush=True)
        if (rest := index.person_of_sighting.max(initial=0) - len(found)) > 0:
            log.info("And %s seen less, which --top shows.", counted(rest, "other"))
    if options.report:
        write_people_report(options.report, index, found[:shown])
        log.info("Report: %s", options.report)
