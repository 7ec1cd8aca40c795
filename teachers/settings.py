"""The `teacher` keys of a config."""

from dataclasses import dataclass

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
NAMES = ("auto", "none", "synthetic", *DEFAULT_MODELS, *FILE_TEACHERS)

Identity = dict[str, str | int | float | bool]  # says which feature space a target or a model is in; has "name"


@dataclass
class TeacherSettings:
    name: str = "auto"  # one of NAMES; auto is synthetic for the built-in scene and regions for any other
    model: str | None = None  # a Hugging Face name or a folder; for users' files, the matching text or mask model
    every: int = 1  # give a target to every k-th training view
    held_out: bool | None = None  # held-out views get targets too, for scoring; by default only when every is 1
    batch_size: int | None = None  # photos per pass; by default 8 on a GPU and 1 on the CPU
    long_side: int | None = None  # pixels that DINOv2 sees (by default 798), or that SAM sees for regions (768)
    tiles: int = 3  # regions, siglip2: half-overlapping SigLIP 2 tiles along the photo's long side
    mask_model: str = DEFAULT_MODELS["sam"]  # regions: the SAM that finds the masks
    mask_points: int = 16  # regions: SAM prompts along the photo's long side
    path: str | None = None  # users' files: their folder; by default the usual one inside the capture
    level: int | None = None  # langsplat: 0 to 3; by default the mean of levels 1, 2 and 3

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise UserError(f"teacher.name is '{self.name}'; choose one of {', '.join(NAMES)}.")
        for key in ("every", "batch_size", "long_side", "tiles", "mask_points"):
            value = getattr(self, key)
            if value is not None and value < 1:
                raise UserError(f"teacher.{key} is {value}; give a whole number of 1 or more.")
        if self.level is not None and (self.name != "langsplat" or not 0 <= self.level <= 3):
            raise UserError(f"teacher.level is {self.level}; it takes 0, 1, 2 or 3, and only with teacher=langsplat.")
        if self.path is not None and self.name not in FILE_TEACHERS:
            raise UserError(
                f"teacher.path is '{self.path}', but teacher={self.name} reads no files; "
                f"choose teacher={'|'.join(FILE_TEACHERS)}, or give weights as teacher.model."
            )
        if self.name == "files" and self.path is None:
            raise UserError("teacher=files needs the folder of the feature maps; add teacher.path=DIR.")
