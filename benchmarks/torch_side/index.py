"""What `psjax index ready` is timed against: python -m benchmarks.torch_side.index VIDEO OUT.npz WIDTH HEIGHT

The same weights, frames and sizes in plain PyTorch, in its fastest type. It does less, with no tiles, no statistics
of the camera, no tracks and no catalogue.
"""

import itertools
import sys
from collections.abc import Iterator
from typing import Any

import av
import cv2
import numpy as np
import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_DTYPE = torch.bfloat16 if _DEVICE == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
_FRAMES_A_SECOND, _FRAMES_AT_ONCE = 3, 4


def public_detr() -> Any:
    detr = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return detr.eval().to(memory_format=torch.channels_last)


def _frames(path: str) -> Iterator[np.ndarray]:
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        stride = max(round(float(stream.average_rate or 25) / _FRAMES_A_SECOND), 1)
        for frame in itertools.islice(container.decode(stream), 0, None, stride):
            yield frame.to_ndarray(format="rgb24")


def _pixels(images: list[np.ndarray]) -> torch.Tensor:
    x = torch.from_numpy(np.stack(images)).to(_DEVICE) / 255
    x = (x - x.new_tensor([0.485, 0.456, 0.406])) / x.new_tensor([0.229, 0.224, 0.225])
    return x.to(_DTYPE).permute(0, 3, 1, 2)


def _colours(crop: np.ndarray) -> np.ndarray:
    stripes = np.array_split(cv2.cvtColor(crop, cv2.COLOR_RGB2HSV), 5)
    return np.ravel([cv2.calcHist([each], [0, 1, 2], None, [8, 4, 4], [0, 180, 0, 256, 0, 256]) for each in stripes])


@torch.inference_mode()
def index(path: str, out: str, size: tuple[int, int]) -> None:
    """`size` is the width and height at which DETR sees a frame."""
    detr = public_detr().to(_DEVICE, _DTYPE)
    resnet = timm.create_model("resnet18.tv_in1k", pretrained=True, features_only=True, out_indices=[3])
    resnet = resnet.eval().to(_DEVICE, _DTYPE, memory_format=torch.channels_last)
    frames, all_boxes, embeddings = _frames(path), [], []
    while batch := list(itertools.islice(frames, _FRAMES_AT_ONCE)):
        slots, crops = detr(pixel_values=_pixels([cv2.resize(frame, size) for frame in batch])), []
        for frame, logits, boxes in zip(batch, slots.logits.float().cpu(), slots.pred_boxes.float().cpu(), strict=True):
            scores = logits.softmax(-1)[:, 1]
            boxes = torchvision.ops.box_convert(boxes[scores >= 0.5], "cxcywh", "xyxy").clamp(0, 1)
            boxes = boxes[torchvision.ops.nms(boxes, scores[scores >= 0.5], 0.6)].numpy()
            for x1, y1, x2, y2 in (boxes * np.tile(frame.shape[1::-1], 2)).astype(int):
                crops.append(cv2.resize(frame[y1 : y2 + 1, x1 : x2 + 1], (64, 128)))
                all_boxes.append((x1, y1, x2, y2))
        if crops:
            learned = F.normalize(F.adaptive_avg_pool2d(resnet(_pixels(crops))[0].float(), (4, 1)).flatten(1))
            embeddings.append(np.hstack([learned.cpu().numpy(), np.array(list(map(_colours, crops)))]))
    np.savez(out, boxes=all_boxes, embeddings=np.concatenate(embeddings or [np.zeros((0, 0))]))
    print(f"{len(all_boxes)} detections")


if __name__ == "__main__":
    index(sys.argv[1], sys.argv[2], (int(sys.argv[3]), int(sys.argv[4])))
