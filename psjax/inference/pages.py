"""Self-contained HTML pages: no script, no request, and users' text stays text."""

import base64
import html
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from input_pipeline.media.images import encode
from input_pipeline.text import printable
from psjax.runs.outputs import REPORT, output_file

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem }
p { overflow-wrap: anywhere }
.verdict { font-size: 1.1rem; font-weight: 600 }
section { display: flex; flex-wrap: wrap; gap: .5rem 1rem; padding: 1rem 0; border-top: 1px solid #8886 }
section h2 { flex-basis: 100% }
section:target { background: #2563eb18 }
img { height: 180px; object-fit: contain; object-position: left top; max-width: 100%; border-radius: 4px }
section div { flex: 1 1 16rem; overflow-wrap: anywhere }
h2, dl, figure { margin: 0 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem }
dt, figcaption, small { opacity: .7 }
dd { margin: 0 }
.strip { display: flex; flex-wrap: wrap; gap: 4px; flex: 0 1 auto; min-width: min(404px, 100%); align-content: start }
figure { width: 64px; font-size: 11px; line-height: 1.3; overflow-wrap: anywhere; text-align: center }
figure img { width: 64px; height: 144px; display: block; object-position: center; background: #8882 }
.timelines { display: grid; grid-template-columns: fit-content(30%) 1fr max-content; gap: 6px 12px;
  margin: .5rem 0 1rem; align-items: center; overflow-wrap: anywhere }
section .timelines { flex-basis: 100%; margin: 0; gap: 2px 12px; font-size: 13px }
.lane { position: relative; height: calc(var(--rows) * 22px); background: #8882; border-radius: 4px }
.lane a { --least: 1.3em; position: absolute; top: calc(var(--row) * 22px); height: 22px;
  left: min(var(--from), 100% - var(--least)); width: max(var(--long), var(--least)); background: #2563eb;
  color: #fff; border-radius: 4px; text-align: center; font-size: 12px; line-height: 22px;
  white-space: nowrap; text-decoration: none; box-shadow: 0 0 0 1px Canvas }
.lane a:empty { --least: 3px; border-radius: 2px; box-shadow: none }
.lane .weak { background: #6b7280 }
.lane .given { background: #15803d }
</style>
"""


def page_bytes(title: str, parts: Iterable[str]) -> bytes:
    return (
        f"{_HEAD}<title>{title}</title>\n<h1>{title}</h1>\n{''.join(parts)}<!-- {REPORT.stamp} -->\n</html>\n".encode()
    )


def write_page(path: Path, title: str, parts: Iterable[str]) -> None:
    with output_file(path, REPORT) as file:
        file.write(page_bytes(title, parts))


def escaped(text: str) -> str:
    return html.escape(printable(text))


def paragraph(text: str) -> str:
    return f"<p>{escaped(text)}</p>\n"


def data_address(image: np.ndarray) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(encode(image, quality=85)).decode()}"


def image_tag(image: np.ndarray, kind: str) -> str:
    return f'<img class="{kind}" alt="{kind}" src="{data_address(image)}">'


def section(title: str, pictures: str, facts: dict[str, str], anchor: str = "", below: str = "") -> str:
    entries = "".join(f"<dt>{name}</dt><dd>{escaped(value)}</dd>" for name, value in facts.items())
    start = f'<section id="{anchor}">' if anchor else "<section>"
    return f"{start}<h2>{title}</h2>{pictures}<div><dl>{entries}</dl></div>{below}</section>\n"
