"""What is timed."""

import shlex
from dataclasses import dataclass, field

from utils.user_error import UserError

TARGET_SHAPE = (360, 480, 512)  # LSeg's
ROWS = ("forward", "backward", "step", "dense", "fp32", "term", "command", "stages", "poses")
CHANNEL_CHUNKS = (32, 64, 128)
MIP_NERF_360 = {  # each scene's photos, at the size that papers report
    **dict.fromkeys(("bicycle", "flowers", "garden", "stump", "treehill"), "images_4"),
    **dict.fromkeys(("room", "counter", "kitchen", "bonsai"), "images_2"),
}


@dataclass
class RunsSettings:
    data: str | None = None  # a folder of captures to train and score whole runs on, in place of timing one run's steps
    scenes: list[str] = field(default_factory=list)  # their names in data, or paths; by default Mip-NeRF 360's nine
    keys: list[str] = field(default_factory=lambda: [""])  # sets of train.py's keys, as in ['effort=1','effort=2']
    seeds: list[int] = field(default_factory=lambda: [0])  # of each scene and set of keys
    labels: str | None = None  # also score these labels; without them, a set that names no teacher has none

    @property
    def has_scenes(self) -> bool:
        return bool(self.data or self.scenes)

    def __post_init__(self) -> None:
        if not (self.keys and self.seeds):
            raise UserError(f"{'seeds' if self.keys else 'keys'} is empty; give at least one, or leave it out.")
        if not self.has_scenes and (self.keys, self.seeds, self.labels) != ([""], [0], None):
            raise UserError("keys, seeds and labels are for whole runs; give data=DIR or scenes=[DIR,DIR2] too.")
        for keys in self.keys:
            try:
                names = {key.partition("=")[0] for key in shlex.split(keys)}
            except ValueError as error:
                raise UserError(f"keys has '{keys}', whose quotes do not pair up. Close them.") from error
            if taken := sorted(names & {"seed", "scene", "scene.path", "device", "output"}):
                raise UserError(
                    f"keys has '{keys}', but the benchmark sets {taken[0]}. Give it seeds, scenes or device."
                )


@dataclass
class SuiteSettings:
    # Some of forward; backward: forward + backward; step: with sparse Adam; dense: the step with dense Adam; fp32:
    # backward and step without tensor cores; term: the step with one more term; command: the whole of train.py;
    # stages: the step's kernels; poses: solving them from the photos, which takes pycolmap minutes.
    # By default all but poses, and on a CPU neither command nor stages.
    rows: list[str] | None = None
    channels: list[int] = field(default_factory=lambda: [0, 32, 128, 512])  # the feature widths to time
    peer: bool = True  # time gsplat and pycolmap too
    channel_chunks: list[int] = field(default_factory=lambda: list(CHANNEL_CHUNKS))  # gsplat's; its fastest counts
    scaling: bool = False  # also time ten times the Gaussians and ten times the pixels
    matching: str = "exhaustive"  # which pairs of photos the row for poses looks at, on both sides; or sequential

    def __post_init__(self) -> None:
        if self.rows is not None and not (self.rows and set(self.rows) <= set(ROWS)):
            raise UserError(f"rows is {self.rows}; give one or more of [{','.join(ROWS)}].")
        if self.matching not in ("exhaustive", "sequential"):
            raise UserError(f"matching is '{self.matching}'; use exhaustive or sequential.")
        if not self.channels or not all(0 <= width <= TARGET_SHAPE[2] for width in self.channels):
            raise UserError(f"channels is {self.channels}; give widths from 0 to {TARGET_SHAPE[2]}, such as [0,128].")
        if not (self.channel_chunks and set(self.channel_chunks) <= set(CHANNEL_CHUNKS)):
            raise UserError(f"channel_chunks is {self.channel_chunks}; give one or more of {list(CHANNEL_CHUNKS)}.")
