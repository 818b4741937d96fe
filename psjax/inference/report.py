"""A search's result, or an index's people, as one self-contained HTML page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipeline.common.errors import InputError
from input_pipeline.common.outputs import REPORT, check_output
from input_pipeline.media.images import read_image
from psjax.index.header import PathLike
from psjax.matching.grouping import Person
from psjax.matching.opened_index import IndexLike, as_index
from psjax.matching.ranking import Hit, Hits, queries_of
from psjax.reports.people_page import people_page
from psjax.reports.pictures import query_picture
from psjax.reports.rendering import write_page
from psjax.reports.search_page import search_page


def write_report(
    path: PathLike,
    index: IndexLike,
    query: PathLike | Sequence[Hit] | None = None,
    box: Any = None,
    hits: Sequence[Hit] | None = None,
) -> None:
    """Writes the page for the hits that `search` found in `index`.

    Hits know their query, so `write_report(path, index, hits)` shows it, for any selection of them.
    With an image as `query`, a list of your own making is shown with that image and `box` instead.
    """
    if isinstance(query, list | tuple) and hits is None:
        query, hits = None, query
    if hits is None or not isinstance(query, str | os.PathLike | None):
        raise InputError("write_report takes (path, index, hits), or (path, index, image, box, hits).")
    file = Path(path).expanduser()
    check_output(file, REPORT)
    if query is None or isinstance(hits, Hits):
        page = search_page(as_index(index), hits, queries_of(hits))
    else:
        picture = query_picture(os.fspath(query), read_image(Path(query)), box)
        page = search_page(as_index(index), hits, [], [picture])
    write_page(file, page)


def write_people_report(path: PathLike, index: IndexLike, people: Sequence[Person]) -> None:
    """Writes the page for some or all of what `people` found in `index`."""
    file = Path(path).expanduser()
    check_output(file, REPORT)
    write_page(file, people_page(as_index(index), people))
