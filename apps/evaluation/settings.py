"""What to score, and how."""

from dataclasses import dataclass, field

from semantics.settings import THRESHOLD, check_threshold
from utils.user_error import UserError

PROTOCOLS = {
    "query": "the masks of the query command: one 3D selection for each phrase, rendered into every view",
    "selection": "OpenGaussian's 3D selection: only the selected Gaussians are rendered, and their alpha is cut at 0.7",
    "langsplat": "LangSplat's: per-pixel relevancy, blurred, cut at 0.7 of its range in each view, majority-filtered",
    "argmax": "Feature 3DGS's: each pixel takes the class with the highest cosine to its rendered feature",
}
MASK_PROTOCOLS = ("query", "selection", "langsplat")  # the first of each is the default
CLASS_PROTOCOLS = ("argmax", "query")
_WITH_THRESHOLD = ("query", "selection")


@dataclass
class EvaluateSettings:
    # a folder of masks, boxes or a scan; teacher: its labelling of classes; none; by default the capture's
    labels: str | None = None
    classes: list[str] = field(default_factory=list)  # class names in the order of their ids, or a file of them
    protocol: str = "auto"  # for masks: query (auto), selection or langsplat; for classes: argmax (auto) or query
    threshold: float = THRESHOLD  # protocol=query or selection only; as in the query command
    photos: bool = True  # false skips PSNR, SSIM, LPIPS and the agreement with the teacher
    capture: str | None = None  # the capture's folder, if it has moved since training
    align: bool = False  # also score each view after fitting its pose and exposure to its own photo

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        if self.protocol != "auto":
            self.protocol_among(tuple(PROTOCOLS))
        if self.labels == "":
            raise UserError("labels is empty; give a folder or leave it out.")
        if self.labels == "none" and not self.photos:
            raise UserError("labels=none and photos=false leave nothing to score; drop one of them.")
        if self.align and not self.photos:
            raise UserError("align=true scores photos, which photos=false skips; drop one of them.")
        if self.labels == "teacher" and not self.classes:
            raise UserError("labels=teacher needs the classes' names; give classes=[wall,floor,...] or classes=FILE.")

    def protocol_among(self, fitting: tuple[str, ...]) -> str:
        """The protocol to follow, out of those that fit the labels."""
        protocol = fitting[0] if self.protocol == "auto" else self.protocol
        if protocol not in fitting:
            which = " for these labels," * (protocol in PROTOCOLS)
            raise UserError(f"protocol is '{protocol}';{which} choose {' or '.join(fitting)}.")
        if protocol not in _WITH_THRESHOLD and self.threshold != THRESHOLD:
            raise UserError(
                f"threshold is {self.threshold:g}, but protocol={protocol} takes none; drop it, or give protocol=query."
            )
        return protocol

    def described(self, protocol: str) -> dict[str, str | float | None]:
        threshold = self.threshold if protocol in _WITH_THRESHOLD else None
        return {"protocol": protocol, "protocol_description": PROTOCOLS[protocol], "threshold": threshold}
