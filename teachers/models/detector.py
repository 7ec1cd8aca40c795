"""An object detector of transformers: one with classes of its own, such as DETR, or a zero-shot one, such as OWLv2."""

from difflib import get_close_matches
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from teachers.models.pretrained import load_config, load_model, load_processor
from utils.user_error import UserError

MOST_BOXES = 100  # of one photo
_KEY = "teacher.detector"
_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


class Detector:
    """With no `threshold`, the model's processor chooses one. `words` may leave out some of a model's own classes."""

    def __init__(self, source: str, words: list[str], threshold: float | None, device: torch.device) -> None:
        from transformers.models.auto import modeling_auto as auto

        zero_shot = auto.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING_NAMES
        config = load_config(source, (*auto.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES, *zero_shot), _KEY)
        self._is_zero_shot, self._words = config.model_type in zero_shot, words
        self._threshold = {} if threshold is None else {"threshold": threshold}
        self._classes = {number: name.lower() for number, name in config.id2label.items()}
        if self._is_zero_shot and not words:
            raise UserError(f"{_KEY} is '{source}', which finds what it is told to; add teacher.words=[chair,table].")
        if not self._is_zero_shot and (unknown := [word for word in words if word not in self._classes.values()]):
            nearest = get_close_matches(unknown[0], sorted(set(self._classes.values())), cutoff=0)
            raise UserError(
                f"teacher.words has '{unknown[0]}', which is no class of '{source}'. Its nearest are "
                f"{', '.join(nearest)}; a zero-shot detector takes any word."
            )
        kind = auto.AutoModelForZeroShotObjectDetection if self._is_zero_shot else auto.AutoModelForObjectDetection
        self._model = load_model(kind, source, config, device, _KEY, key_mapping=_without_timm(config))
        self._processor = load_processor(source, _KEY)

    def __call__(self, photo: Tensor) -> tuple[Tensor, list[str | None]]:
        """uint8 [H, W, 3] to the boxes' corners [K, 2, 2], as x and y in 0..1, and their names. Surest first."""
        height, width = photo.shape[:2]
        text = {"text": [self._words]} if self._is_zero_shot else {}
        inputs = self._processor(images=[Image.fromarray(photo.cpu().numpy())], return_tensors="pt", **text)
        found, names = self._found(self._model(**inputs.to(photo.device)), [(height, width)])
        order = found["scores"].argsort(descending=True, stable=True).tolist()
        wanted = [index for index in order if self._is_zero_shot or not self._words or names[index] in self._words]
        corners = found["boxes"][wanted[:MOST_BOXES]].view(-1, 2, 2) / found["boxes"].new_tensor([width, height])
        return corners.clamp(0, 1), [names[index] for index in wanted[:MOST_BOXES]]

    def _found(self, outputs: Any, sizes: list[tuple[int, int]]) -> tuple[dict[str, Tensor], list[str | None]]:
        if not self._is_zero_shot:
            (found,) = self._processor.post_process_object_detection(outputs, target_sizes=sizes, **self._threshold)
            return found, [self._classes.get(number) for number in found["labels"].tolist()]
        (found,) = self._processor.post_process_grounded_object_detection(
            outputs, target_sizes=sizes, text_labels=[self._words], **self._threshold
        )
        # Grounding DINO answers with tokens, which may be a part of one phrase, or of two, or none.
        labels = found["text_labels"][: len(found["scores"])]
        return found, [get_close_matches(text, self._words, 1, 0)[0] if text else None for text in labels]


def _without_timm(config: Any) -> dict[str, str] | None:
    """Give DETR the ResNet of transformers, and return its weights' new names.

    Its checkpoints name that of timm, which needs a torchvision that was built for the installed PyTorch.
    """
    from transformers import ResNetConfig

    backbone = getattr(config, "backbone_config", None)
    depths = _RESNET_DEPTHS.get(getattr(backbone, "backbone", ""))
    if config.model_type != "detr" or depths is None or getattr(config, "dilation", False):
        return None
    config.backbone_config = ResNetConfig(depths=depths, out_indices=[4])
    names = {}
    for old, new in (("conv", "convolution"), ("bn", "normalization")):
        names[rf"model\.{old}1\."] = f"model.embedder.embedder.{new}."
        for stage in range(4):
            block, renamed = rf"layer{stage + 1}\.(\d+)\.", rf"encoder.stages.{stage}.layers.\1."
            names[rf"{block}downsample\.{int(old == 'bn')}\."] = f"{renamed}shortcut.{new}."
            names |= {rf"{block}{old}{layer + 1}\.": f"{renamed}layer.{layer}.{new}." for layer in range(3)}
    return names
