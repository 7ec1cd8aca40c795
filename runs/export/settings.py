"""What scripts/export.py writes."""

from dataclasses import dataclass
from pathlib import Path

from utils.user_error import UserError

VIEWER_FORMATS = ("ply", "splat", "spz")
FILE_FORMATS = (*VIEWER_FORMATS, "npy")
FORMATS = (*FILE_FORMATS, "original")


@dataclass
class ExportSettings:
    # ply, splat or spz for viewers; npy for the features; original for the original's model folder.
    # By default the suffix of output, or ply.
    format: str | None = None
    color: str = "rgb"  # rgb, features (their PCA colours) or labels
    labels: str | None = None  # for color=labels: a .npy file of one whole number per Gaussian; below 0 is grey
    output: str | None = None  # a file or a folder; by default exports/ in the run

    def __post_init__(self) -> None:
        self.format = self.format or self.output_suffix() or "ply"
        if self.format not in FORMATS:
            raise UserError(f"format is '{self.format}'; choose one of {', '.join(FORMATS)}.")
        if self.output_suffix() not in (None, self.format):
            raise UserError(f"format is {self.format}, but output is '{self.output}'; make the two agree.")
        output = Path(self.output or "").expanduser()
        if (
            self.format != "original"
            and not self.output_suffix()
            and output.suffix[1:].isalpha()
            and not output.is_dir()
        ):
            raise UserError(
                f"output is '{self.output}'; end it in .{', .'.join(FILE_FORMATS)}, or name a folder that exists."
            )
        if self.color not in ("rgb", "features", "labels"):
            raise UserError(f"color is '{self.color}'; choose rgb, features or labels.")
        if self.color != "rgb" and self.format not in VIEWER_FORMATS:
            raise UserError(f"color is {self.color}, which needs format={'|'.join(VIEWER_FORMATS)}.")
        if (self.color == "labels") != (self.labels is not None):
            raise UserError("color=labels and labels=FILE.npy go together; give both or neither.")

    def output_suffix(self) -> str | None:
        """The format that `output` names, or None when it is a folder."""
        suffix = Path(self.output or "").suffix.lower().lstrip(".")
        return suffix if suffix in FILE_FORMATS else None
