"""The keys of the query, objects and segment commands."""

from dataclasses import dataclass, field

from semantics.settings import THRESHOLD, check_threshold
from utils.user_error import UserError


@dataclass
class QuerySettings:
    # A phrase or any other selection in words, or a list such as [rug,"red bicycle - object 12"].
    text: list[str] = field(default_factory=list)
    click: list[str] = field(default_factory=list)  # VIEW@X,Y: select what resembles that pixel, with any teacher
    image: list[str] = field(default_factory=list)  # a picture of the thing to find, or a list
    embedding: list[str] = field(default_factory=list)  # a .npy file with one embedding in the teacher's channels
    pick: list[str] = field(default_factory=list)  # VIEW@X,Y: select the one object at that pixel
    on_top_of: str | None = None  # a phrase or VIEW@X,Y: keep the instances that lie on that
    nearest_to: str | None = None  # a phrase or VIEW@X,Y: keep the instance that is nearest to that
    # The photo or frame from which left, right, in front and behind are meant. By default the middle of the cameras.
    view: str | None = None
    labels: list[str] = field(default_factory=list)  # a list of phrases; each Gaussian takes the one that suits it
    # Photo names, test, train, or a path's frame such as orbit:12. By default `view`, or three that show
    # the answer well.
    views: list[str] | None = None
    threshold: float = THRESHOLD  # between 0 and 1; lower values select more
    output: str | None = None  # each answer gets a folder in it; by default queries/ in the run

    def __post_init__(self) -> None:
        check_threshold(self.threshold)
        if not (self.text or self.image or self.embedding or self.click or self.pick or self.labels):
            raise UserError(
                'there is nothing to look for; give text="red bicycle", image=FILE, pick=VIEW@X,Y or labels=[a,b].'
            )
        if (self.on_top_of or self.nearest_to) and not (self.text or self.image or self.embedding):
            raise UserError("on_top_of and nearest_to choose among instances; give text, image or embedding too.")
        if len(self.labels) == 1:  # labels=a,b arrives as one item
            self.labels = [label.strip() for label in self.labels[0].split(",")]


@dataclass
class ListingSettings:
    # Words to name things from, or a text file with one on each line; a thing that none suits gets no name.
    # By default a thousand everyday nouns.
    vocabulary: list[str] = field(default_factory=list)
    parts: bool = False  # also give the tree of each thing's parts, and every object in objects.json
    most: int = 120  # things in the table and on the contact sheet; the JSON files have them all
    output: str | None = None  # a folder; by default objects/ in the run

    def __post_init__(self) -> None:
        if self.most < 1:
            raise UserError(f"most is {self.most}; give a whole number of 1 or more.")


@dataclass
class SegmentSettings:
    views: list[str] = field(default_factory=lambda: ["auto:0"])  # photo names, test, train, or frames such as orbit:12
    point: list[int] | None = None  # [X,Y], in pixels from the top left
    box: list[int] | None = None  # [X1,Y1,X2,Y2]; with neither this nor a point, everything is segmented
    output: str | None = None  # by default segments/<prompt> in the run

    def __post_init__(self) -> None:
        for key, numbers, form in (("point", self.point, "[X,Y]"), ("box", self.box, "[X1,Y1,X2,Y2]")):
            if numbers is not None and len(numbers) != form.count(",") + 1:
                raise UserError(f"{key} is {numbers}; give it as {form}, in pixels.")
        if not self.views:
            raise UserError("views is empty; give a photo's name, or a path's frame such as orbit:12.")
