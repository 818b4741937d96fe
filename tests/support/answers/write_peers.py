"""Writes peers.npz from the checkouts that peers.py describes: python -m tests.support.answers.write_peers FOLDER"""

import collections
import contextlib
import io
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch

from input_pipeline.demo import figures
from input_pipeline.demo.cameras import STYLES, Camera
from tests.support.answers import peers, questions
from tests.support.checkouts import checkout
from tests.support.helpers import loop_iou

_UNLABELLED = 5555


def rendered_frame():
    rng = np.random.default_rng(0)
    image = Camera(STYLES["street"], rng).backdrop
    for x in (90, 170, 250):
        figures.draw(image, figures.Look.random(rng), figures.pose(x, 170, 120, x))
    return cv2.resize(image, (150, 98), interpolation=cv2.INTER_AREA)


def networks(folder, frame):
    for name in (*peers.SEARCH, *peers.REID):
        model, shapes = peers.seeded(name, folder)
        if name in peers.SEARCH:
            model.roi_heads.score_thresh = 0.0  # so that every box is compared
            answers = peers.searched(model, frame, questions.PEER_QUERY, questions.PEER_SIZES)
        else:
            answers = peers.described(name, model, [questions.peer_crop(frame)])
        yield from ((f"{name}/{key}", value) for key, value in (answers | {"shapes": shapes}).items())


def training_parts(folder):
    """HOIM's loss, and OIMNet++'s norm and loss. Both systems update their tables in the backward pass."""
    rois, tables = questions.rois_and_tables()
    labels = torch.tensor(np.choose(np.minimum(rois["labels"], 0) + 2, [0, _UNLABELLED, rois["labels"] + 1]))
    names = {"lut": "identities", "cq": "queue", "cqb": "background"}
    names |= {"cq_omega": "queue_importance", "cqb_omega": "background_importance"}

    def with_tables(loss):
        own = {
            name: torch.tensor(tables[names[name]]).view_as(old)
            for name, old in loss.state_dict().items()
            if name in names
        }
        loss.load_state_dict(own, strict=False)
        return loss

    features = torch.tensor(rois["features"], requires_grad=True)
    with checkout(folder / "HOIM-PyTorch") as load:
        loss = with_tables(load("lib.loss").HOIMLoss(8, 3, 6, 7, 0.5, 30.0, omega_decay=0.99, dynamic_lambda=True))
        scores, detection, identity = loss(features, [labels])
        (detection + identity).backward()
    yield from {"hoim/confidence": scores[:, 1], "hoim/class": detection, "hoim/identity": identity}.items()
    yield "hoim/gradient", features.grad.clone()
    yield from ((f"hoim/{names[name]}", table) for name, table in loss.state_dict().items() if name in names)
    with checkout(folder / "OIMNetPlus") as load:
        loss, modules = (
            with_tables(load("losses.oim").LOIMLoss(8, 3, 6, 0.5, 30.0, 0.1).float()),
            load("models.custom_modules"),
        )
        ious = torch.tensor(rois["ious"].clip(0.7)).float()  # its network raises them before it calls the loss
        identity = loss(features, [labels], ious)
        identity.backward()
        norm = torch.nn.Sequential(modules.PrototypeNorm1d(8))
        modules.register_targets_for_pn(norm, labels)
        yield from {"loim/identity": identity, "loim/identities": loss.lut, "protonorm/outputs": norm(features)}.items()
        yield from {"protonorm/mean": norm[0].running_mean, "protonorm/var": norm[0].running_var}.items()


def context_matching(folder):
    """SeqNet's PRW scores, without and with CBGM."""
    records, found = questions.companions()
    detections = np.column_stack([found["gallery_boxes"], found["gallery_scores"]])
    order = np.argsort(-found["gallery_scores"])
    rows = [order[found["gallery_images"][order] == scene.name] for scene in records.scenes]
    weighted = found["gallery_features"] * found["gallery_scores"][:, None]

    class Annotated(SimpleNamespace):
        def __len__(self):
            return len(self.annotations)

    def annotation(scene, chosen=slice(None)):
        return {"img_name": scene.name, "boxes": scene.boxes[chosen], "pids": scene.identities[chosen], "cam_id": 0}

    queries, boxes, features = [], [], []
    for query, own in zip(records.queries, found["query_features"], strict=True):
        scene = records.scenes[query.scene]
        others = [r for r in rows[query.scene] if detections[r, 4] > 0.5 and loop_iou(detections[r], query.box) <= 0.5]
        queries.append(annotation(scene, (scene.boxes == query.box).all(1)))
        boxes.append(np.vstack([[*query.box, 1], detections[others]]))
        features.append(np.vstack([own, found["gallery_features"][others]]))
    sets = [Annotated(annotations=each, img_prefix="") for each in (list(map(annotation, records.scenes)), queries)]
    gallery = [detections[own] for own in rows], [weighted[own] for own in rows]
    with checkout(folder / "SeqNet") as load, tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for cbgm in (False, True):
            result = load("eval_func").eval_search_prw(
                *sets, *gallery, found["query_features"], boxes, features, cbgm=cbgm
            )
            yield f"scores/{cbgm}", 100 * np.array([result["mAP"], *result["accs"]])


def containers():
    """A training checkpoint in each of torch.save's containers."""
    values = {name: torch.tensor(value.copy()) for name, value in questions.saved_tensors().items()}
    values |= {"transposed": values["matrix"].T, "rows": values["matrix"][1:, ::2]}
    weights = collections.OrderedDict((f"module.{name}", value) for name, value in values.items())
    weights._metadata = {"": {"version": 1}}
    optimiser = torch.optim.SGD([parameter := torch.nn.Parameter(torch.ones(2))], 0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimiser, [16])
    parameter.sum().backward()
    optimiser.step()
    saved = {"optimizer": optimiser.state_dict(), "lr_scheduler": scheduler.state_dict(), "other": parameter}
    for name in ("zip", "legacy"):
        checkpoint = saved | {"state_dict": weights, "best_mAP": np.float64(0.7)}
        torch.save(checkpoint, file := io.BytesIO(), _use_new_zipfile_serialization=name == "zip")
        yield f"files/{name}", np.frombuffer(file.getvalue(), np.uint8)


def main():
    folder, frame = Path(sys.argv[1]).resolve(), rendered_frame()
    answers = {name: value.detach().numpy() for name, value in training_parts(folder)}
    answers |= dict((*containers(), *context_matching(folder), *networks(folder, frame)))
    questions.write("peers", answers | {"frame": frame, "version": torch.__version__})


if __name__ == "__main__":
    main()
