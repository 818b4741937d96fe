"""SeqNet in psjax beside its authors' code: python -m benchmarks.seqnet CHECKOUT

CHECKOUT is a copy of github.com/serend1p1ty/SeqNet. It needs the `compare` extra and yacs. Both sides have the same
random weights and made-up 1080p frames. psjax has its default types, and SeqNet the faster of float32 and autocast.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the two share the GPU

import numpy as np
import torch

from benchmarks.support.measuring import best_times, hardware, people_like_boxes
from benchmarks.support.timed_row import DEVICE, ON_GPU, compiled_step, tensor
from input_pipeline.batches.prepared import PreparedScene
from input_pipeline.media.images import resize_scene, scene_size
from psjax.cli.process import restart_with_huge_pages
from psjax.models.importing import import_run
from psjax.models.loading import load
from psjax.recipes.config_files import load_config
from psjax.recipes.search.generalise import Generalise, LabelledScenes
from psjax.runtime.precision import inference_dtype
from tests.support.checkouts import configured

_IDENTITIES, _PEOPLE = 5532, 12  # CUHK-SYSU's table, and the people in a frame

Work = Callable[[], Any]


def steadied(theirs: Any, frame: np.ndarray) -> Any:
    """As stable as a trained network, and finding as many people: the second head's time depends on that."""
    with torch.no_grad():
        for name, scale in theirs.named_parameters():
            scale *= 0.2 if name.endswith("bn3.weight") else 1
        threshold, theirs.roi_heads.score_thresh = theirs.roi_heads.score_thresh, 0.0
        scores = theirs.eval()([_pixels(frame)])[0]["scores"]
        theirs.roi_heads.faster_rcnn_predictor.cls_score.bias[1] -= scores[: _PEOPLE + 1][-2:].logit().mean()
        theirs.roi_heads.score_thresh = threshold
    return theirs


def inference(theirs: Any, run: Path, frame: np.ndarray, sizes: dict[str, int]) -> tuple[Work, Work]:
    ours = load(run, "float32")
    ours.preprocessing.update(sizes)

    @torch.no_grad()
    def detect() -> np.ndarray:
        return theirs.eval()([_pixels(frame)])[0]["boxes"].float().cpu().numpy()

    offsets = np.abs(detect()[:, None] - ours.detect(frame).boxes).max(-1).min(1)
    print(f"{(offsets < 0.5).sum()} of its {len(offsets)} boxes are psjax's, to half a pixel")
    fastest = ours.in_dtype(inference_dtype(suits_int8=ours.suits_int8))
    return lambda: fastest.detect(frame).boxes, detect


def training(theirs: Any, run: Path, frames: np.ndarray, sizes: dict[str, int]) -> tuple[Work, Work]:
    fields = {"init_from": run, "batch_size": len(frames), "optimiser.learning_rate": 1e-6}
    config = load_config("seqnet", {name: str(value) for name, value in fields.items()})
    rng, slots, size = np.random.default_rng(0), (len(frames), _PEOPLE), scene_size(1080, 1920, **sizes)
    images = np.stack([resize_scene(frame, size) for frame in frames])
    boxes, identities = people_like_boxes(rng, *slots) * size[1] / 1500, rng.integers(-1, _IDENTITIES, slots, np.int32)
    batch: Any = {"images": images, "sizes": np.tile(np.int32(size), (len(frames), 1)), "boxes": boxes}  # type: ignore[arg-type]
    batch |= {"valid": np.ones(slots, bool), "ignored": np.zeros(slots, bool), "identities": identities}
    batch |= {"brisque": np.zeros(slots, np.float32), "sequences": np.zeros(len(frames), np.int32)}
    rows = np.array([_IDENTITIES - 1, -1])
    scene = PreparedScene(None, size, boxes[0, :2], rows, rows, boxes[0, :0], 0)  # type: ignore[arg-type]
    origin = Generalise().starting_point(config)
    stage = LabelledScenes(config, origin[0], [scene])
    ours, _ = compiled_step(stage, config, stage.start(origin), batch)

    trained = [parameter for parameter in theirs.parameters() if parameter.requires_grad]
    optimiser = torch.optim.SGD(trained, 1e-6, momentum=0.9, weight_decay=config.optimiser.weight_decay)
    pixels, labels = list(map(_pixels, images)), np.where(identities < 0, 5555, identities + 1).astype(np.int64)

    def step() -> float:
        targets = [{"boxes": tensor(own), "labels": tensor(names)} for own, names in zip(boxes, labels, strict=True)]
        loss: Any = sum(theirs.train()(pixels, targets).values())
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, config.optimiser.clip_norm)
        optimiser.step()
        return trained[0].sum().item()  # waits for a GPU

    return ours, step


def _pixels(image: np.ndarray) -> torch.Tensor:
    return tensor(image).permute(2, 0, 1) / 255


def _line(name: str, works: tuple[Work, Work], rounds: int) -> str:
    ours, plain, narrow = best_times([*works, torch.autocast(DEVICE, torch.bfloat16)(works[1])], rounds)
    return f"| {name} | {ours:.2f} s | {plain:.2f} s | {narrow:.2f} s | {min(plain, narrow) / ours:.2f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--short-side", type=int, default=900, help="the long side's limit is 5/3 of it")
    parser.add_argument("--images", type=int, default=5 if ON_GPU else 1, help="in a train step")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    sizes = {"min_size": options.short_side, "max_size": options.short_side * 5 // 3}
    print(f"{hardware()}, torch {torch.__version__}, sides of {sizes['min_size']} and {sizes['max_size']}")
    torch.manual_seed(0)
    blocks = np.random.default_rng(0).integers(256, size=(options.images, 27, 48, 3), dtype=np.uint8)
    frames, limits = blocks.repeat(40, 1).repeat(40, 2), {f"INPUT__{name.upper()}": n for name, n in sizes.items()}
    theirs = steadied(
        configured(options.checkout, "models.seqnet", "SeqNet", **limits).to(DEVICE, memory_format=torch.channels_last),
        frames[0],
    )
    with tempfile.TemporaryDirectory() as scratch:
        torch.save(theirs.state_dict(), file := Path(scratch, "seqnet.pth"))
        import_run(file, run := Path(scratch, "run"))
        lines = [_line("Inference, one frame", inference(theirs, run, frames[0], sizes), options.rounds)]
        lines += [_line(f"Train step, batch of {len(frames)}", training(theirs, run, frames, sizes), options.rounds)]
    print("| Row | psjax | SeqNet's code | With autocast | Speed-up |", "|---" * 5 + "|", *lines, sep="\n")


if __name__ == "__main__":
    restart_with_huge_pages()  # as psjax's commands do; PyTorch gets them too
    main()
