"""Rendered sequences in JTA's format."""

import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from input_pipeline.common.parallel import progress
from input_pipeline.demo import figures
from input_pipeline.demo.cameras import HEIGHT, STYLES, WIDTH, Camera
from input_pipeline.readers.scenes.jta import held_out_count

_FRAME_RATE = 5
_MARGIN = 60  # people walk this far out of the picture before they come in on the other side


def write_scenes(root: Path, training_style: str, test_style: str, sequences: int, seed: int) -> None:
    """Writes a JTA folder whose held-out sequences have `test_style`. No two sequences share a person.

    With different styles, each training sequence has a camera of its own. The other sequences cut between the
    same two cameras, so that a background gives nobody away.
    """
    rng = np.random.default_rng(seed)
    shared = [Camera(STYLES[test_style], rng) for _ in range(2)]
    for number in progress(range(sequences), "Rendering"):
        own_camera = training_style != test_style and number < sequences - held_out_count(sequences)
        write_sequence(root, number, [Camera(STYLES[training_style], rng)] if own_camera else shared, rng)


def write_sequence(
    root: Path,
    number: int,
    cameras: Sequence[Camera],
    rng: np.random.Generator,
    people: int = 6,
    frames: int = 48,
    size: tuple[int, int] = (HEIGHT, WIDTH),
) -> None:
    """One video, shared equally between the cameras and scaled to `size`, and its joints."""
    looks = [figures.Look.random(rng) for _ in range(people)]
    span = WIDTH + 2 * _MARGIN
    start = (rng.permutation(people) + rng.random(people) / 2) * span / people
    speed = rng.uniform(5, 11, people) * rng.choice([-1, 1], people)
    depth_phase = rng.uniform(0, 2 * np.pi, people)
    for folder in ("videos/train", "annotations/train"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    path = (root / f"videos/train/seq_{number}.mp4").absolute()
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), _FRAME_RATE, size[::-1])
    rows = []
    for frame in range(frames):
        camera = cameras[frame * len(cameras) // frames]
        x = (start + speed * frame) % span - _MARGIN
        nearness = (1 + np.sin(depth_phase + frame / 9)) / 2
        order = [person for person in np.argsort(nearness).tolist() if -10 < x[person] < WIDTH + 10]
        poses = [figures.pose(x[p], 118 + 66 * nearness[p], 62 + 52 * nearness[p], x[p] / 9) for p in order]
        image = camera.backdrop.copy()
        for place, (person, joints) in enumerate(zip(order, poses, strict=True)):
            figures.draw(image, looks[person], joints)
            hidden = _hidden(joints, poses[place + 1 :], camera)
            scaled = (joints * (size[1] / WIDTH, size[0] / HEIGHT)).round(1).tolist()
            rows += [[frame + 1, person, j, *scaled[j], 0, 0, 0, int(hidden[j]), 0] for j in range(len(joints))]
        for left, right, colour in camera.posts:
            image[:, left:right] = colour
        video.write(cv2.cvtColor(cv2.resize(camera.expose(image, rng), size[::-1]), cv2.COLOR_RGB2BGR))
    video.release()
    (root / f"annotations/train/seq_{number}.json").write_text(json.dumps(rows))


def _hidden(joints: np.ndarray, nearer: Sequence[np.ndarray], camera: Camera) -> np.ndarray:
    """Which joints lie behind a post or a nearer figure, or off the picture."""
    x, y = joints.T
    hidden = (x < 0) | (x > WIDTH)
    for left, right, _ in camera.posts:
        hidden |= (x >= left) & (x < right)
    for other in nearer:
        (centre, top), bottom = other[0], other[:, 1].max()
        hidden |= (abs(x - centre) < 0.13 * (bottom - top)) & (y > top) & (y < bottom)
    return hidden
