"""The `teacher` keys of a config."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from utils.user_error import UserError

DEFAULT_MODELS = {
    "dinov2": "facebook/dinov2-small",
    "regions": "google/siglip2-base-patch16-224",
    "siglip2": "google/siglip2-base-patch16-224",
    "sam": "facebook/sam-vit-base",
}
FILE_MODELS = {  # the models whose text encoder or mask decoder matches users' files
    "lseg": "openai/clip-vit-base-patch32",
    "sam_files": "facebook/sam-vit-huge",
    "langsplat": "laion/CLIP-ViT-B-16-laion2B-s34B-b88K",
}
FILE_TEACHERS = (*FILE_MODELS, "files")
CUSTOM = "custom"  # a teacher that the user wrote; its own name stands in `model`
NAMES = ("auto", "none", "synthetic", *DEFAULT_MODELS, *FILE_TEACHERS)
# What runs of format 1 used, where their config.yaml does not say.
_FIRST_RECIPE = {"long_side": 768, "tiles": 3, "scales": 1, "extra_points": 0, "crops": 0, "views": 0, "upright": False}
_MOST_TILES_BEFORE = 9  # of any teacher by default, until 0.2

Identity = dict[str, str | int | float | bool]  # says which feature space a target or a model is in; has "name"


@dataclass
class TeacherChoice:
    """For the commands that open a run."""

    _target_: str | None = None  # module.Class of the run's teacher, if it is one of your own; new phrases need it
    arguments: Any = None  # of its constructor, as in teacher.arguments.size=4
    fingerprint: str | None = None  # the run's own, to vouch for a teacher that differs but gives the same features

    def __post_init__(self) -> None:
        _check_arguments(self)


@dataclass
class TeacherSettings:
    name: str = "auto"  # set by teacher=NAME; auto is synthetic for the built-in scene and regions for any other
    model: str | None = None  # a Hugging Face name or a folder; for users' files, the matching text or mask model
    every: int = 1  # give a target to every k-th training view
    held_out: bool | None = None  # held-out views get targets too, for scoring; by default only when every is 1
    batch_size: int | None = None  # photos per pass; by default 8 on a GPU, 2 on one of 4 GB, and 1 on the CPU
    long_side: int | None = None  # pixels that DINOv2 sees (by default 798), or that SAM sees for regions (1024)
    tiles: int | None = None  # half-overlapping SigLIP 2 tiles along the long side: 9 for regions, 3 for siglip2
    mask_model: str = DEFAULT_MODELS["sam"]  # regions: the SAM or SAM 2 that finds the masks
    mask_points: int = 16  # regions: a grid of SAM prompts, with so many along the photo's long side
    path: str | None = None  # users' files: their folder; by default the usual one inside the capture
    level: int | None = None  # langsplat: 0 to 3; by default the mean of levels 1, 2 and 3
    channels_last: bool | None = None  # files: whether maps are [h, w, C]; by default found from the photo's aspect
    extra_points: int | None = None  # regions: more prompts, on what the grid missed; by default twice the grid's
    scales: int | None = None  # regions: tilings that describe a mask, each half as fine as the last; by default 3
    crops: int | None = None  # regions: masks of a photo that are also described from a crop; by default 64
    # Training views that get a target, chosen to cover the scene; 0 is all. By default 128 or a third of them for
    # regions, whichever is more, and all for other teachers.
    views: int | None = None
    upright: bool | None = None  # rotate photos that lie on their side before the teacher sees them; by default true
    _target_: str | None = None  # module.Class of a teacher of your own
    arguments: Any = None  # of its constructor, as in teacher.arguments.size=4
    fingerprint: str | None = None  # keys its cached targets; by default a digest of its arguments, state and code
    # Tilings of up to so many tiles overlap by half, and finer ones take the fewest tiles that cover the photo. By
    # default 5 for regions, and all for siglip2.
    overlap: int | None = None
    skip_prompts: bool | None = None  # regions: leave out prompts that earlier masks have settled; by default true
    masks: str | None = None  # your own instance masks, in place of the teacher's: a folder of PNGs, or COCO's JSON
    detector: str | None = None  # regions: a detector of transformers, whose boxes give SAM named masks to add
    words: list[str] | None = None  # what a zero-shot detector looks for, or which classes of another one count
    threshold: float | None = None  # the least score of a detector's box; by default that of its processor

    def __post_init__(self) -> None:
        _check_arguments(self)
        if self.name == CUSTOM and self.model is None and self._target_ is None:
            raise UserError(f"teacher.name is '{CUSTOM}', but names no teacher; add teacher._target_=module.Class.")
        if self.name not in (*NAMES, CUSTOM):
            raise UserError(f"teacher.name is '{self.name}'; choose one of {', '.join(NAMES)}.")
        for key in ("every", "batch_size", "long_side", "tiles", "scales", "mask_points"):
            value = getattr(self, key)
            if value is not None and value < 1:
                raise UserError(f"teacher.{key} is {value}; give a whole number of 1 or more.")
        for key in ("extra_points", "crops", "views", "overlap"):
            if (getattr(self, key) or 0) < 0:
                raise UserError(f"teacher.{key} is {getattr(self, key)}; give a whole number of 0 or more.")
        if self.level is not None and (self.name != "langsplat" or not 0 <= self.level <= 3):
            raise UserError(f"teacher.level is {self.level}; it takes 0, 1, 2 or 3, and only with teacher=langsplat.")
        if self.channels_last is not None and self.name != "files":
            raise UserError(f"teacher.channels_last is for teacher=files, not teacher={self.name}; drop it.")
        if self.path is not None and self.name not in FILE_TEACHERS:
            raise UserError(
                f"teacher.path is '{self.path}', but teacher={self.name} reads no files; "
                f"choose teacher={'|'.join(FILE_TEACHERS)}, or give weights as teacher.model."
            )
        if self.name == "files" and self.path is None:
            raise UserError("teacher=files needs the folder of the feature maps; add teacher.path=DIR.")
        self._check_masks()

    def _check_masks(self) -> None:
        if self.masks is not None and (self.name == "none" or not self.masks.strip()):
            raise UserError(f"teacher.masks is '{self.masks}' with teacher={self.name}; give a path, and a teacher.")
        if self.detector is not None and (self.name not in ("auto", "regions") or self.masks or self._target_):
            raise UserError("teacher.detector prompts the SAM of teacher=regions; drop teacher.masks or other teacher.")
        if self.detector is None and (self.words is not None or self.threshold is not None):
            raise UserError("teacher.words and teacher.threshold are for a detector; add teacher.detector=MODEL.")
        if self.threshold is not None and not 0 <= self.threshold < 1:
            raise UserError(f"teacher.threshold is {self.threshold}; give a score from 0 to below 1.")
        if not all(isinstance(word, str) and word.strip() for word in self.words or []):
            raise UserError(f"teacher.words is {self.words}; give names, as in teacher.words=[chair,table].")

    def resolved_name(self, is_built_in_scene: bool) -> str:
        if self.name != "auto":
            return self.name
        return "synthetic" if is_built_in_scene and self.detector is None else "regions"

    def following(self, stored: Mapping[str, Any]) -> TeacherSettings:
        """With the unset keys of the recipe as in a run's stored teacher keys."""
        recipe: dict[str, Any] = {key: stored.get(key) for key in _FIRST_RECIPE}
        since_added = {"overlap": stored.get("tiles") or _MOST_TILES_BEFORE, "skip_prompts": False}
        recipe |= {key: stored.get(key, before) for key, before in since_added.items()}
        if "crops" not in stored:
            first = _FIRST_RECIPE | ({} if self.name in ("auto", "regions") else {"long_side": None})
            recipe |= {key: recipe[key] or value for key, value in first.items()}
        return replace(self, **{key: value for key, value in recipe.items() if getattr(self, key) is None})


def _check_arguments(keys: TeacherChoice | TeacherSettings) -> None:
    if not isinstance(keys.arguments, Mapping | None):
        raise UserError(f"teacher.arguments is {keys.arguments!r}; give them by name, as in teacher.arguments.size=4.")
    if keys.arguments and keys._target_ is None:
        raise UserError("teacher.arguments are for a teacher of your own; add teacher._target_=module.Class.")
    if keys.fingerprint is not None and keys._target_ is None and getattr(keys, "name", None) != CUSTOM:
        raise UserError(
            "teacher.fingerprint goes with teacher._target_=module.Class. For an object, set its attribute fingerprint."
        )
