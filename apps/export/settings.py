"""What an export holds, and where it goes."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path

from apps.rendering.settings import check_up
from runs.spz_axes import checked_axes
from utils.user_error import UserError

ENGINE_FORMATS = ("sog", "compressed.ply", "splats")
VIEWER_FORMATS = ("ply", "splat", "spz", *ENGINE_FORMATS, "html")
MAP_FORMATS = ("points", "mesh")
ROBOT_FORMATS = ("occupancy", "mjcf")
FOLDER_FORMATS = (*ROBOT_FORMATS, "original")
FORMATS = (*VIEWER_FORMATS, "npy", *MAP_FORMATS, *FOLDER_FORMATS)
_SUFFIXES = {"splats": ("glb",), "compressed.ply": ("compressed.ply", "ply")}  # where not just the format's name
_SUFFIXES |= dict.fromkeys(MAP_FORMATS, ("ply", "glb"))
_FILE_SUFFIXES = ("ply", "splat", "spz", "sog", "compressed.ply", "html", "npy", "glb")
_FORMATS_OF_KEY = {  # for the keys that not every format takes
    "object": MAP_FORMATS,
    "voxel": (*MAP_FORMATS, "mjcf"),
    **dict.fromkeys(["max_depth", "views", "invented"], (*MAP_FORMATS, *ROBOT_FORMATS)),
    **dict.fromkeys(["scale", "floor"], ROBOT_FORMATS),
    **dict.fromkeys(["heights", "resolution"], ("occupancy",)),
    **dict.fromkeys(["phrases", "megabytes", "title", "start", "sh_degree"], ("html",)),
}
MAP_VIEWS = 150
PAGE_MEGABYTES = 25.0  # what mail servers commonly take
MOST_PHRASES = 2000


@dataclass
class ExportSettings:
    # ply, splat, spz, sog, compressed.ply or splats (a .glb) for viewers and engines; html for a page to share; npy for
    # the features; original for the original's model folder; points or mesh for a planner, as .ply or .glb; occupancy
    # for ROS and mjcf for MuJoCo, as folders. By default the suffix of output, or ply.
    format: str | None = None
    color: str = "rgb"  # rgb, features (their PCA colours) or labels
    labels: str | None = None  # for color=labels: a .npy file of one whole number per Gaussian; below 0 is grey
    output: str | None = None  # a file or a folder; by default exports/ in the run
    spz_axes: str = "rdf"  # spz: rdf keeps a PLY's axes, as converters do; rub rotates them to right, up and back
    object: str | None = None  # points and mesh: only the object with this id, or what this phrase finds
    # points, mesh and mjcf: the spacing, in the capture's unit; by default two pixels' width
    voxel: float | None = None
    max_depth: float | None = None  # maps and mjcf: how far a camera counts; by default 4 times the median depth
    views: int = MAP_VIEWS  # maps and mjcf: fuse at most this many training views
    invented: bool | None = None  # maps and mjcf: keep what an edit filled in; by default only occupancy and mjcf do
    scale: float | None = None  # occupancy and mjcf: metres to the capture's unit; an RGB-D log needs none
    floor: float | None = None  # occupancy and mjcf: its height along up, in the capture's unit; by default it is found
    heights: list[float] = field(default_factory=lambda: [0.1, 1.5])  # occupancy: the robot's, in metres from the floor
    resolution: float = 0.05  # occupancy: the side of a cell, in metres
    phrases: list[str] = field(default_factory=list)  # html: more for its search to know, such as ["red bicycle",rug]
    title: str | None = None  # html: by default '3D scene'
    start: str | None = None  # html: the photo, or frame such as orbit:12, that it opens at; by default a telling one
    up: list[float] | None = None  # the scene's up direction, such as [0,0,1], to stand any file upright
    megabytes: float = PAGE_MEGABYTES  # html: the harmonics are made coarser until the file is no larger
    sh_degree: int | None = None  # html: keep the harmonics up to this degree, whatever the size

    def __post_init__(self) -> None:
        self.format = self.format or ("mesh" if self.output_suffix() == "glb" else self.output_suffix()) or "ply"
        if self.format not in FORMATS:
            raise UserError(f"format is '{self.format}'; choose one of {', '.join(FORMATS)}.")
        if self.output_suffix() not in (None, *self.suffixes):
            raise UserError(f"format is {self.format}, but output is '{self.output}'; make the two agree.")
        output = Path(self.output or "").expanduser()
        if (
            self.format not in FOLDER_FORMATS
            and not self.output_suffix()
            and output.suffix[1:].isalpha()
            and not output.is_dir()
        ):
            suffixes = ", .".join(_SUFFIXES.get(self.format, _FILE_SUFFIXES))
            raise UserError(f"output is '{self.output}'; end it in .{suffixes}, or name a folder that exists.")
        if self.color not in ("rgb", "features", "labels"):
            raise UserError(f"color is '{self.color}'; choose rgb, features or labels.")
        if self.color != "rgb" and self.format not in VIEWER_FORMATS:
            raise UserError(f"color is {self.color}, which needs format={'|'.join(VIEWER_FORMATS)}.")
        if (self.color == "labels") != (self.labels is not None):
            raise UserError("color=labels and labels=FILE.npy go together; give both or neither.")
        if checked_axes("spz_axes", self.spz_axes) != "RDF" and self.format != "spz":
            raise UserError(f"spz_axes is {self.spz_axes}, which needs format=spz. To read an .spz so, give run_axes.")
        self._check_keys_fit_format()
        self._check_map_keys()
        self._check_robot_keys()
        self._check_page_keys()

    @property
    def is_map(self) -> bool:
        """Whether it is made from rendered depth."""
        return self.format in MAP_FORMATS or self.is_for_robots

    @property
    def is_for_robots(self) -> bool:
        return self.format in ROBOT_FORMATS

    @property
    def suffixes(self) -> tuple[str, ...]:
        return _SUFFIXES.get(str(self.format), (str(self.format),))

    @property
    def uses_device(self) -> bool:
        return self.is_map or self.is_page or self.format == "sog"

    @property
    def uses_features(self) -> bool:
        return self.color == "features" or self.is_page or self.format not in VIEWER_FORMATS

    @property
    def is_page(self) -> bool:
        return self.format == "html"

    def output_suffix(self) -> str | None:
        """The format that `output` names, or None when it is a folder."""
        name = Path(self.output or "").name.lower()
        return max((suffix for suffix in _FILE_SUFFIXES if name[1:].endswith(f".{suffix}")), key=len, default=None)

    def _check_keys_fit_format(self) -> None:
        for each in fields(ExportSettings):
            default = each.default_factory() if callable(each.default_factory) else each.default
            formats = _FORMATS_OF_KEY.get(each.name, FORMATS)
            if self.format not in formats and (value := getattr(self, each.name)) != default:
                raise UserError(f"{each.name} is {value}, which needs format={'|'.join(formats)}.")

    def _check_map_keys(self) -> None:
        for key, length in ("voxel", self.voxel), ("max_depth", self.max_depth):
            if length is not None and not 0 < length < math.inf:
                raise UserError(f"{key} is {length:g}; give a length above 0, in the capture's unit.")
        if self.views < 1:
            raise UserError(f"views is {self.views}; give a whole number of 1 or more.")

    def _check_robot_keys(self) -> None:
        if self.is_for_robots and Path(self.output or "").suffix.lower() in (".yaml", ".yml", ".pgm", ".xml"):
            raise UserError(f"output is '{self.output}', but format={self.format} writes several files; give a folder.")
        for key, metres in ("scale", self.scale), ("resolution", self.resolution):
            if metres is not None and not 1e-6 <= metres <= 1e6:
                raise UserError(f"{key} is {metres:g}; give a length in metres, from 1e-6 to 1e6.")
        if not abs(self.floor or 0) < 1e12:
            raise UserError(f"floor is {self.floor:g}; give its height along up, in the capture's unit.")
        if not (len(self.heights) == 2 and 0 < self.heights[0] < self.heights[1] < 1e6):
            raise UserError(f"heights is {self.heights}; give two above the floor, the lower first, such as [0.1,1.5].")

    def _check_page_keys(self) -> None:
        if len(self.phrases) == 1:  # phrases=a,b arrives as one item
            self.phrases = self.phrases[0].split(",")
        if len(self.phrases) > MOST_PHRASES:
            raise UserError(f"phrases has {len(self.phrases):,} items; give {MOST_PHRASES:,} at most.")
        if self.up is not None and self.format in ("npy", "original"):
            raise UserError(f"up is {self.up}, but format={self.format} keeps the run's frame. Use edit=upright first.")
        check_up(self.up)
        if not self.megabytes > 0:
            raise UserError(f"megabytes is {self.megabytes:g}; give a size above 0, such as 10.")
        if self.sh_degree not in (None, 0, 1, 2, 3):
            raise UserError(f"sh_degree is {self.sh_degree}; give 0, 1, 2 or 3.")
