"""Writes torchvision.npz, with torch and torchvision installed: python -m tests.support.answers.write_torchvision"""

import numpy as np
import torch
import torchvision
from torchvision.models import detection

from tests.support.answers import questions
from tests.support.answers.pixels import torch_pixels


def resnet(depth, train):
    network = getattr(torchvision.models, f"resnet{depth}")().train(train)
    shapes = questions.shapes_of(network.state_dict())
    network.load_state_dict({name: torch.tensor(value) for name, value in questions.seeded_weights(shapes).items()})
    network.fc = torch.nn.Identity()
    pooled = network(torch_pixels(questions.resnet_images())).detach()
    return {
        f"resnet{depth}_shapes": shapes,
        f"resnet{depth}_pooled": pooled,
        f"resnet{depth}_variance": network.layer4[1].bn2.running_var,
    }


def roi_align(aligned):
    features, boxes = map(torch.tensor, questions.features_and_rois())
    maps = features.requires_grad_().permute(2, 0, 1)[None]
    pooled = torchvision.ops.roi_align(maps, [boxes], (24, 8), 1 / 16, 2, aligned)
    (pooled.square().sum() / 2).backward()
    # Multiples of 2^-18 compress well, and are within 2e-6.
    rounded = (pooled.detach().permute(0, 2, 3, 1) * 2**18).round() / 2**18
    return {f"roi_align_{aligned}": rounded, f"roi_align_{aligned}_gradient": features.grad}


def main():
    images = detection.image_list.ImageList(torch.zeros(1, 3, 48, 80), [(48, 80)])
    generator = detection.anchor_utils.AnchorGenerator((questions.ANCHOR_SIZES,), (questions.ANCHOR_RATIOS,))
    coder = detection._utils.BoxCoder(questions.BOX_WEIGHTS)
    answers = {
        "version": torchvision.__version__,
        "anchors": generator(images, [torch.zeros(1, 1, 3, 5)])[0],
        "encoded": coder.encode_single(*map(torch.tensor, questions.box_pairs())),
    }
    for threshold in questions.NMS_THRESHOLDS:
        kept = torchvision.ops.nms(*map(torch.tensor, questions.scored_boxes()), threshold)
        answers[f"nms_{threshold}"] = kept.numpy().astype(np.int16)
    for depth, train in questions.RESNETS:
        answers |= resnet(depth, train)
    questions.write("torchvision", answers | roi_align(False) | roi_align(True))


if __name__ == "__main__":
    main()
