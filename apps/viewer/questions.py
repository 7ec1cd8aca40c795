"""The viewer's questions, each with the name under which it is shown."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from rasterizer import Camera
from semantics.grammar import InBox, MaskFile, ObjectId, Pixel, Question, parse
from semantics.index import SceneIndex
from semantics.objects.boxes import Box
from semantics.objects.catalog import SceneObject
from semantics.select import select
from semantics.selection import Selection
from utils.user_error import UserError

REPLACE, ADD, TAKE_AWAY, OVERLAP = "Replaces", "Adds", "Takes away", "Keeps the overlap"
SIGNS = {ADD: "+", TAKE_AWAY: "-", OVERLAP: "&"}
_LONGEST_NAME = 80  # characters


@dataclass(frozen=True, eq=False)
class NamedQuestion:
    name: str  # the words, "click", "box", a file's name, or an object's name and id
    content: Question | SceneObject | Selection

    @property
    def thing(self) -> SceneObject | None:
        """If it asks for just that one."""
        return self.content if isinstance(self.content, SceneObject) else None

    @property
    def has_threshold(self) -> bool:
        return not isinstance(self.content, SceneObject | Selection | InBox)


def text_question(index: SceneIndex, text: str, threshold: float, view: Camera | None = None) -> NamedQuestion:
    """A page's words never name a file of this machine. Left and behind are as seen from `view`."""
    question = parse(text, files=False, view=view)
    if isinstance(question, ObjectId):
        return object_question(select(index, question, threshold).instances[0])
    return NamedQuestion(shortened(text), question)


def shortened(text: str, most: int = _LONGEST_NAME) -> str:
    """Without its middle, if it is longer than that."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 3 :]}"


def click_question(camera: Camera, x: int, y: int) -> NamedQuestion:
    return NamedQuestion("click", Pixel(camera, x, y))


def object_question(thing: SceneObject) -> NamedQuestion:
    return NamedQuestion(thing.title, thing)


def box_question(box: Box) -> NamedQuestion:
    return NamedQuestion("box", InBox(box))


def file_question(index: SceneIndex, name: str, content: bytes) -> NamedQuestion:
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch) / "upload.npy").write_bytes(content)
        try:
            return NamedQuestion(name, select(index, MaskFile(file)))
        except UserError as error:
            raise UserError(str(error).replace(str(file), name)) from error
