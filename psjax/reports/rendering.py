"""Self-contained HTML from the templates: no script, no request, and users' text stays text."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import markupsafe
import numpy as np

from input_pipeline.common.boxes import box_text
from input_pipeline.common.outputs import REPORT, output_file
from input_pipeline.common.text import counted, printable
from input_pipeline.media.images import encode
from input_pipeline.media.times import clock
from psjax.matching.sightings import when_seen, when_shown

TEMPLATES = Path(__file__).parent / "templates"


def data_address(image: np.ndarray) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(encode(image, quality=85)).decode()}"


def _printable(value: Any) -> Any:
    """Jinja escapes HTML. This also escapes control characters, and the stray bytes of a file's name."""
    is_plain_text = isinstance(value, str) and not isinstance(value, markupsafe.Markup)
    return printable(value) if is_plain_text and not value.isprintable() else value


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    autoescape=True,
    finalize=_printable,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals.update(box_text=box_text, clock=clock, counted=counted, stamp=REPORT.stamp)
_ENVIRONMENT.globals.update(when_seen=when_seen, when_shown=when_shown)


def render(template: str, **values: Any) -> bytes:
    return _ENVIRONMENT.get_template(template).render(values).encode()


def write_page(path: Path, page: bytes) -> None:
    with output_file(path, REPORT) as file:
        file.write(page)
