"""The demo's datasets by name, rendered when a config's `data.render` asks for them."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.common.making import make_once
from input_pipeline.demo.crops import write_crops
from input_pipeline.demo.degraded import write_degraded_scenes
from input_pipeline.demo.scenes import write_scenes

log = logging.getLogger(__name__)

WORLDS: dict[str, Callable[[Path], None]] = {
    "scenes": functools.partial(write_scenes, training_style="street", test_style="park", sequences=60, seed=0),
    "fog_scenes": functools.partial(write_scenes, training_style="fog", test_style="fog", sequences=40, seed=1),
    "degraded_scenes": functools.partial(write_degraded_scenes, seed=5),
    "street_crops": functools.partial(write_crops, style="street", people=80, seed=2),
    "park_crops": functools.partial(write_crops, style="park", people=80, seed=3),
    "fog_crops": functools.partial(write_crops, style="fog", people=120, seed=4),
}


def render(request: str) -> None:
    """Renders WORLD:PATH unless PATH exists. The folder appears whole or not at all."""
    world, _, place = request.strip().partition(":")
    if world not in WORLDS or not place:
        raise InputError(f"data.render must list WORLD:PATH with a world of {', '.join(WORLDS)}; got {request!r}.")
    root = Path(place).expanduser()

    def fill(draft: Path) -> None:
        log.info("Rendering the demo's %s into %s", world, root)
        WORLDS[world](draft)

    make_once(root, fill, "name a path on another disk in data.render")
