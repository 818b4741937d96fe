"""The `psjax` command's arguments."""

import argparse
import math
from pathlib import Path


def _box(text: str) -> list[float]:
    box = [float(value) for value in text.split(",")]
    if len(box) != 4 or not all(map(math.isfinite, box)):
        raise ValueError(text)
    return box


def _count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


# argparse reports a bad value as "invalid <name> value".
_box.__name__, _count.__name__ = "X1,Y1,X2,Y2", "positive whole"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="psjax",
        description="Person search and re-identification. A DATASET is KIND:PATH, as in prw:data/PRW.",
        epilog="To train: python -m psjax.main --config=configs/demo.py",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, first: str, about_first: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument(first.lower(), metavar=first, help=about_first, type=str if first == "DATASET" else Path)
        return sub

    a_run = ("RUN", "a training's workdir, or ready for the model of public weights")
    inspect = command("inspect", "count what a dataset holds", "DATASET", "KIND:PATH")
    inspect.add_argument("--draw", type=Path, metavar="FILE.png", help="save a picture of samples")
    inspect.add_argument("--samples", type=_count, default=9, metavar="N", help="how many to draw (default 9)")

    evaluate = command("evaluate", "score a run on a dataset's test split", *a_run)
    evaluate.add_argument("--save-predictions", type=Path, metavar="FILE.npz")
    evaluate.add_argument("--source", metavar="DATASET", help="use the norm branch of this entry of data.train")
    score = command("score", "score any model's predictions file", "FILE", "an .npz file")
    for sub in (evaluate, score):
        sub.add_argument("--dataset", required=True, help="KIND:PATH")
        sub.add_argument(
            "--gallery-size", type=int, metavar="N", help="CUHK-SYSU: 50 to 4000, or -1 for all (default 100)"
        )
        sub.add_argument("--cross-camera", action="store_true", help="leave the query's camera out of the gallery")
        sub.add_argument("--cleaned-gallery", action="store_true", help="the first paper's protocol; not comparable")
        sub.add_argument("--rerank", action="store_true", help="crops: k-reciprocal re-ranking")

    separation = command("separation", "measure a re-ID run's distances between domains and identities", *a_run)
    separation.add_argument("--dataset", required=True, action="append", help="KIND:PATH; give one for each domain")

    index = command("index", "detect and store the people in images and videos", *a_run)
    index.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="an image, a video or a folder")
    index.add_argument("--out", required=True, type=Path, metavar="INDEX", help="a new folder, or an index to add to")
    index.add_argument("--stride", type=_count, metavar="N", help="take every N-th frame (default: three a second)")
    index.add_argument("--images", choices=("scenes", "crops"), help="what stills are (default: crops to a re-ID run)")

    adapt = command("adapt", "adapt a run to unlabelled footage or crops", *a_run)
    adapt.epilog = "--config.FIELD=VALUE sets any field of psjax/defaults.py. The same command again resumes."
    adapt.add_argument("targets", nargs="+", metavar="TARGET", help="a video, a folder of footage, or KIND:PATH")
    adapt.add_argument("--out", required=True, type=Path, metavar="NEW_RUN", help="the new run's folder")
    adapt.add_argument("--quick", action="store_true", help="only estimate statistics")
    adapt.add_argument("--distributed", action="store_true", help="be one process of several: see launch/")

    search = command("search", "find a person in an index", "INDEX", "a folder that `psjax index` made")
    search.add_argument("--query", required=True, type=Path, metavar="IMAGE", help="a scene, or a tight crop")
    search.add_argument("--box", type=_box, metavar="X1,Y1,X2,Y2", help="the person in the scene")
    search.add_argument("--top", type=_count, default=10, metavar="N", help="how many hits (default 10)")
    search.add_argument("--report", type=Path, metavar="FILE.html", help="also write a page with pictures")

    export = command("export", "write a jax.export artefact", *a_run)
    export.add_argument("--out", required=True, type=Path, metavar="PATH", help="the file; PATH.json describes it")
    export.add_argument(
        "--batch", type=_count, default=1, metavar="N", help="crops, or query boxes, per call (default 1)"
    )
    export.add_argument("--portrait", action="store_true", help="for upright frames")

    for sub in (inspect, evaluate, score, separation, search):
        sub.add_argument("--json", action="store_true", help="print JSON and nothing else")
    return parser
