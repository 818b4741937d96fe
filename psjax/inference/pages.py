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
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
section { display: flex; flex-wrap: wrap; gap: 1rem; padding: 1rem 0; border-top: 1px solid #8886 }
img { height: 200px; object-fit: contain; object-position: left; max-width: 100% }
img.crop { width: 110px }
section div { flex: 1 1 16rem; overflow-wrap: anywhere }
h2, dl, figure { margin: 0 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem }
dt, figcaption { opacity: .65 }
dd { margin: 0 }
.strip { display: flex; flex-wrap: wrap; gap: 4px; flex: 3 1 30rem }
figure { width: 52px; font-size: 11px; line-height: 1.2; overflow-wrap: anywhere }
figure img { height: 104px; display: block }
</style>
"""


def write_page(path: Path, title: str, parts: Iterable[str]) -> None:
    with output_file(path, REPORT) as file:
        body = f"<title>{title}</title>\n<h1>{title}</h1>\n{''.join(parts)}"
        file.write(f"{_HEAD}{body}<!-- {REPORT.stamp} -->\n</html>\n".encode())


def escaped(text: str) -> str:
    return html.escape(printable(text))


def paragraph(text: str) -> str:
    return f"<p>{escaped(text)}</p>\n"


def image_tag(image: np.ndarray, kind: str) -> str:
    data = base64.b64encode(encode(image, quality=85)).decode()
    return f'<img class="{kind}" alt="{kind}" src="data:image/jpeg;base64,{data}">'


def section(title: str, pictures: str, facts: dict[str, str]) -> str:
    entries = "".join(f"<dt>{name}</dt><dd>{escaped(value)}</dd>" for name, value in facts.items())
    return f"<section>{pictures}<div><h2>{title}</h2><dl>{entries}</dl></div></section>\n"
