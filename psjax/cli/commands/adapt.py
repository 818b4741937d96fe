"""`psjax adapt`."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from input_pipeline.common.errors import InputError
from input_pipeline.datasets import Dataset
from psjax.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "--config.FIELD=VALUE sets any field of psjax/defaults.py. The same command again resumes."
    parser.set_defaults(overrides={})
    arguments.add_run(parser)
    parser.add_argument("targets", nargs="+", metavar="TARGET", help="a video, a folder of footage, or KIND:PATH")
    parser.add_argument("--out", required=True, type=Path, metavar="NEW_RUN", help="the new run's folder")
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--minutes", type=float, metavar="N", help="take about so long (default: by the amount of data)"
    )
    length.add_argument("--quick", action="store_true", help="train nothing: only review the people that are found")
    arguments.add_detector(parser)
    parser.add_argument("--pattern", metavar="TEXT", help="where a path names its camera, as '{camera}_*'")
    parser.add_argument("--distributed", action="store_true", help="be one process of several: see launch/")


def run(options: Namespace) -> int:
    from psjax.cli.training import train
    from psjax.models.loading import kind_of
    from psjax.models.search import SearchModel
    from psjax.recipes.catalogue import ADAPTING_CONFIGS
    from psjax.recipes.config_files import SHIPPED

    fields = {"init_from": str(options.run), "data.target": ",".join(map(_as_dataset, options.targets))}
    fields |= {"adapt.epochs": "0"} if options.quick else {}
    fields |= {"data.camera_pattern": options.pattern} if options.pattern else {}
    if options.minutes is not None:
        if not 0 < options.minutes < math.inf:
            raise InputError(f"--minutes is {options.minutes:g}. Give a number above 0.")
        fields["adapt.minutes"] = str(options.minutes)
    kind = kind_of(options.run)
    if options.detector:
        if kind == SearchModel.kind:
            raise InputError(
                "A one-step search run takes no other detector. To learn from another's boxes, "
                "give --config.adapt.guide a run that has it, or fast."
            )
        fields["adapt.detector"] = options.detector
    if twice := fields.keys() & options.overrides:
        raise InputError(f"This command sets {min(twice)} itself. Leave out --config.{min(twice)}.")
    config = SHIPPED / f"{ADAPTING_CONFIGS[kind]}.py"
    return train(str(config), fields | options.overrides, options.out, options.distributed)


def _as_dataset(target: str) -> str:
    """A path is footage."""
    if Path(target).expanduser().exists():
        return f"footage:{target}"
    if ":" not in target:
        raise InputError(f"{target}: not found. Name a video, a folder of footage, or a dataset as KIND:PATH.")
    return str(Dataset.parse(target))
