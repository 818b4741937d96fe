"""Writes detr.npz, with torch, transformers and timm installed: python -m tests.support.answers.write_detr"""

import tempfile
from pathlib import Path

import safetensors.numpy
import timm
import torch
import transformers

from psjax.networks.backbones.resnet import BLOCKS
from tests.support.answers import questions
from tests.support.answers.pixels import torch_pixels


@timm.models.register_model
def shallow_resnet(**options):
    return timm.models.resnet18(layers=BLOCKS[questions.TINY_DETR_DEPTH], **options)


def main():
    tiny = questions.TINY_DETR
    fields = {"backbone": "shallow_resnet", "d_model": tiny["width"], "num_queries": tiny["slots"], "num_labels": 91}
    for part in ("encoder", "decoder"):
        fields[f"{part}_layers"] = tiny[f"{part}_layers"]
        fields[f"{part}_ffn_dim"], fields[f"{part}_attention_heads"] = tiny["hidden_width"], tiny["heads"]
    # Through a file, because the library's names in memory are not those of its files.
    with tempfile.TemporaryDirectory() as folder:
        transformers.DetrForObjectDetection(transformers.DetrConfig(**fields)).save_pretrained(folder)
        path = Path(folder) / "model.safetensors"
        shapes = questions.shapes_of(safetensors.numpy.load_file(path))
        safetensors.numpy.save_file(questions.seeded_weights(shapes), path, {"format": "pt"})
        network, problems = transformers.DetrForObjectDetection.from_pretrained(folder, output_loading_info=True)
        assert not any(problems.values()), problems
        with torch.inference_mode():
            outputs = network.eval()(pixel_values=torch_pixels(questions.detr_images()))
    answers = {"shapes": shapes, "logits": outputs.logits, "boxes": outputs.pred_boxes}
    questions.write("detr", answers | {"version": transformers.__version__})


if __name__ == "__main__":
    main()
