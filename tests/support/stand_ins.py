"""Models without a network, and videos of coloured blocks that one of them takes for people."""

import av
import cv2
import numpy as np

from input_pipeline.media.images import cut_out
from psjax.index import model_copy
from psjax.index.adding import new_model
from psjax.inference import indexing
from psjax.models.model import Detections, Model, as_image
from tests.support.helpers import unit
from tests.support.recordings import number_in

RED, GREEN, BLUE = (220, 40, 40), (40, 220, 40), (40, 40, 220)


class _StandIn(Model):
    kind = "stand_in"
    finds_people = True
    dtype = "float32"

    def __init__(self, per_camera=False):
        super().__init__(None, {"params": np.zeros(8)}, {}, [], per_camera)

    def fingerprint(self):
        return f"{self.embedding_size}{self.per_camera}"

    def detect_all(self, images, threshold=0.5, branch=0):
        for image in images:
            boxes, scores = self.people(image)
            yield Detections(boxes, scores, self.embed(image, boxes), np.ones(len(boxes)))


class SeesOnePerson(_StandIn):
    """Who fills every picture, and is surer in a numbered frame of a later number."""

    embedding_size = 2

    def people(self, image):
        return np.float32([[0, 0, *image.shape[1::-1]]]), np.float32([0.5 + number_in(image) / 1000])

    def embed(self, image, boxes=None, branch=0):
        return np.float32([[1, 0]])


class SeesBlocks(_StandIn):
    """Any bright block that is taller than wide. Its embedding is its colour, repeated."""

    def __init__(self, repeats=1, per_camera=False):
        super().__init__(per_camera)
        vars(self)["repeats"] = repeats

    @property
    def embedding_size(self):
        return 3 * self.repeats

    def people(self, image):
        blocks = cv2.connectedComponentsWithStats((image.max(2) > 110).astype(np.uint8))[2][1:]
        boxes = [(x, y, x + w, y + h) for x, y, w, h, _ in blocks if h > w > 3]
        return np.float32(boxes).reshape(-1, 4), np.full(len(boxes), 0.9, np.float32)

    def embed(self, image, boxes=None, branch=0):
        colours = [np.median(cut_out(as_image(image), box), (0, 1)) for box in boxes]
        return unit(np.tile(np.reshape(colours, (-1, 3)), self.repeats))


def standing_in(monkeypatch, runs):
    """Lets the index load these models by their names. A copy of one is an empty file of its name."""

    def load(run, *_, **__):
        return runs[str(run)] if str(run) in runs else runs[next(run.iterdir()).name]

    def save(_, folder, name):
        folder.mkdir()
        (folder / name).touch()

    for module in (indexing, model_copy, new_model):
        monkeypatch.setattr(module, "load", load)
    monkeypatch.setattr(model_copy, "save", save)
    monkeypatch.setattr(model_copy, "settings_of", str)


def film(path, people, frames=9, rate=3, quarter_turns=0, **tags):
    """160x64. A person is a colour, their left edge at first, and their pixels to the right in each frame."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        file.metadata.update({"title": str(path)} | tags)  # so that no two files are the same
        stream = file.add_stream("libx264", rate, options={"preset": "ultrafast", "qp": "0"})
        context = stream.codec_context
        context.height, context.width = (160, 64) if quarter_turns % 2 else (64, 160)
        context.thread_count = 1
        for frame in range(frames):
            image = np.zeros((64, 160, 3), np.uint8)
            for colour, left, pace in people:
                image[10:50, left + pace * frame :][:, :14] = colour
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.rot90(image, quarter_turns).copy())))
        file.mux(stream.encode())
    return path
