"""`psjax search`."""

import dataclasses
import json
import logging
from argparse import Action, ArgumentError, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import REPORT, check_output
from psjax.cli import arguments

log = logging.getLogger(__name__)


class _OfView(Action):
    """Fills `views`: each --query begins one, and the options that follow it are its own."""

    def __call__(self, parser: ArgumentParser, options: Namespace, value: Any, flag: str | None = None) -> None:
        views = options.views = options.views or [{}]
        if self.dest == "source" and "source" in views[-1]:
            if next(iter(views[0])) != "source":
                raise ArgumentError(self, "with several, put each one's --at, --box or --person after it")
            views.append({})
        if self.dest in views[-1]:
            raise ArgumentError(self, "given twice for one --query. For several views, repeat --query before each")
        views[-1][self.dest] = True if self.nargs == 0 else value


def add_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(views=[])
    arguments.add_index(parser)
    who = parser.add_argument_group(
        "who", "Repeat --query, each with its own options, for several views of one person."
    )
    who.add_argument("--query", action=_OfView, dest="source", type=Path, metavar="FILE", help="an image or a video")
    who.add_argument("--at", action=_OfView, type=arguments.time, metavar="TIME", help="the video's moment, as 0:07")
    who.add_argument("--box", action=_OfView, type=arguments.box, metavar="X1,Y1,X2,Y2", help="the person in a scene")
    who.add_argument(
        "--person", action=_OfView, type=arguments.count, metavar="N", help="as `psjax detect` numbers them"
    )
    who.add_argument("--crop", action=_OfView, nargs=0, help="the whole picture is the person")
    many: dict[str, Any] = {"action": "append", "default": []}
    who.add_argument("--like", **many, metavar="ID", help="a sighting that is this person; repeat it for more")
    who.add_argument("--unlike", **many, metavar="ID", help="a sighting that is someone else; repeat it for more")
    where = parser.add_argument_group("where and when")
    where.add_argument("--camera", **many, metavar="NAME", help="only this camera; repeat it for more")
    where.add_argument("--other-cameras", action="store_true", help="not the query's own")
    where.add_argument("--from", dest="start", metavar="TIME", help="as '2024-03-01 23:59:50', or in each video as 7.5")
    where.add_argument("--to", dest="end", metavar="TIME")
    parser.add_argument("--top", type=arguments.count, default=10, metavar="N", help="how many hits (default 10)")
    arguments.add_report(parser)
    arguments.add_json(parser)


def run(options: Namespace) -> None:
    from psjax.cli.text_tables import hits_table
    from psjax.inference.report import write_report
    from psjax.inference.searching import Index, View, search, verdict

    if options.views and "source" not in options.views[0]:
        raise InputError(f"--{next(iter(options.views[0]))} needs an image or a video. Add --query FILE.")
    if options.report:
        check_output(options.report, REPORT)
    index, views = Index(options.index), [View(**view) for view in options.views]
    same = {name: getattr(options, name) for name in ("top", "like", "unlike", "start", "end", "other_cameras")}
    hits = search(index, views=views, cameras=options.camera, **same)
    if options.json or hits:
        print(json.dumps([dataclasses.asdict(hit) for hit in hits]) if options.json else hits_table(hits), flush=True)
    has_stars = not options.json and any(hit.stands_out for hit in hits)
    log.info("* %s" if has_stars else "%s", verdict(hits))
    if options.report:
        write_report(options.report, index, hits)
        log.info("Report: %s", options.report)
