"""The keys of train.py that say how to train. The values here are preset=fast's."""

from dataclasses import dataclass, field
from typing import Any

from gaussian_model.densify.settings import DensifySettings
from rasterizer.limits import MAX_CHANNELS, PRECISIONS
from scene.settings import SceneSettings
from teachers.settings import TeacherSettings
from utils.check_numbers import check_numbers
from utils.user_error import UserError


@dataclass
class OptimizerSettings:
    means_rate: float = 2e-4  # the positions' first learning rate, as a fraction of the scene's extent
    means_final_rate: float | None = None  # and their last; null is 4e-6, or more for fine texture
    means_decay_steps: int | None = None  # where means_final_rate is reached; null is the last step
    follow_shape: bool = True  # larger Gaussians move faster, and all move less across their thin axes
    color_rate: float = 3e-3  # the learning rate of the base colour
    sh_rate: float | None = None  # of the view-dependent part of the colour; null rises with the number of views
    opacity_rate: float = 0.028  # of the opacities' logits
    scale_rate: float = 0.017  # of the scales' logarithms
    rotation_rate: float = 7e-3  # of the quaternions
    final_share: float = 0.15  # the other learning rates fall to this fraction, from schedule.decay_from on
    momentum: float | None = None  # Adam's first beta; null is 0.9, or down to 0.8 for fine texture
    sparse: bool = True  # update only the Gaussians that a view touched

    def __post_init__(self) -> None:
        check_numbers("optimizer.", self, positive=("means_decay_steps", "final_share"))
        if (self.momentum or 0) >= 1:
            raise UserError(f"optimizer.momentum is {self.momentum}; give a value below 1.")


@dataclass
class FeatureSettings:
    dim: int | None = None  # channels stored per Gaussian; null is a quarter of the teacher's, with l2 up to 128
    start: int | None = None  # the step after which features join in; null is a few passes before the end
    loss: str = "l2"  # l2: on the teacher's principal components; l1: the original's, with a trained decoder
    rate: float = 0.12  # l2: a learning rate relative to the features' size (for regions, a sixth); l1: absolute
    decoder_rate: float = 1e-4  # l1 only
    move_geometry: bool = False  # let the feature loss move the Gaussians too
    half: bool | None = None  # how they are saved: null rounds and compresses; true is float16; false is exact

    def __post_init__(self) -> None:
        check_numbers("features.", self, positive=("dim",))
        if self.loss not in ("l1", "l2"):
            raise UserError(f"features.loss is '{self.loss}'; use l1 or l2.")
        if self.dim is not None and self.dim > MAX_CHANNELS:
            raise UserError(f"features.dim is {self.dim}; the most is {MAX_CHANNELS}.")


@dataclass
class LossSettings:
    ssim_weight: float = 0.27  # the photometric loss is (1 - this) L1 + this (1 - SSIM)
    depth_weight: float | None = None  # of the relative error against the depth maps; null is 0.5 where there are any

    def __post_init__(self) -> None:
        if not 0 <= self.ssim_weight <= 1:
            raise UserError(f"loss.ssim_weight is {self.ssim_weight}; give a value from 0 to 1.")
        check_numbers("loss.", self)


@dataclass
class RefineSettings:
    exposure: bool | None = None  # fit each photo's exposure and white balance if they vary; null is true without init
    pose: bool | None = None  # adjust the poses if matches between the photos say that they are off; null is true
    focal: bool | None = None  # adjust the focal length; null is true where it is only a guess
    blur: bool = True  # training photos that are more blurred than their neighbours count for less
    start: int | None = None  # the pass that holds this step looks at exposures; null is 6% of the steps, or 200
    exposure_rate: float = 0.7  # the fraction of a photo's error that one round removes
    exposure_noise: float = 0.12  # in stops; if that pass finds smaller errors, exposures stay as they are
    pose_noise: float = 0.15  # in pixels at a long side of 640; poses that fit their matches so well stay as they are

    def __post_init__(self) -> None:
        check_numbers("refine.", self)
        if self.exposure_rate > 1:
            raise UserError(f"refine.exposure_rate is {self.exposure_rate}; give a value from 0 to 1.")


@dataclass
class ScheduleSettings:
    """What the null keys follow. A capture's size is the square root of its training photos' pixel count."""

    steps_per_size: float = 0.82  # iterations at effort 1, over the square root of all training pixels
    min_steps: int = 1_000  # at effort 1
    max_steps: int = 40_000  # at effort 1
    gaussians_per_size: float = 40.0  # densify.budget at effort 1, over the same root
    usual_texture: float = 6.0  # the most that neighbouring pixels differ on average in a room's photos, of 255
    fine_texture: float = 10.5  # that of foliage, which gets the next four factors; in between, a power of them
    fine_steps: float = 0.38  # on the steps: fine texture gains more from Gaussians
    fine_gaussians: float = 2.6  # on the budget
    fine_full_size: float = 2.0  # on full_size_weight
    fine_final_rate: float = 2.5  # on optimizer.means_final_rate, since fewer steps leave the positions further to go
    usual_sharpness: float = 0.055  # neighbours' squared difference over that at 8 pixels; photos with less are blurred
    blurred_sharpness: float = 0.03  # they get the next factor in full from here down
    blurred_size: float = 0.55  # on the steps and the budget
    min_passes: int = 20  # over the views; no factor takes the steps below that
    max_passes: int = 100  # at effort 1; more of them overfit, and so the budget is then cut too
    densify_from: float = 0.03  # densify.start, as a fraction of the steps
    densify_until: float = 0.7  # densify.stop, as a fraction of the steps
    densify_rounds: int = 35  # up to densify.stop, unless they would be under 25 steps apart
    spread_views: bool = True  # each step's view is unlike the last ones; false shuffles each pass
    rough_steps: bool = True  # three steps in four skip what hardly shows in their view, unless terms are added
    feature_passes: int = 3  # over the views, at the end, in which features train
    min_feature_steps: int = 300  # unless that is more than a third of the steps
    decay_from: float = 0.8  # the fraction of the steps after which learning rates fall, once densification is over
    final_feature_fraction: float = 0.1  # l2: what features.rate falls to
    level_ratio: float = 2.0  # between the pixels of two levels of the resolution schedule
    min_level_pixels: int = 100_000  # of the first level; below this, a step is no quicker
    large_level_pixels: int = 1_200_000  # a larger level gets fewer steps
    large_level_exponent: float = 0.6  # its steps fall with this power of its pixels
    full_size_weight: float = 1.3  # the steps at full size, over another level's

    def __post_init__(self) -> None:
        positive = ("densify_rounds", "feature_passes", "min_feature_steps", "min_level_pixels", "large_level_pixels")
        factors = ("fine_steps", "fine_gaussians", "fine_full_size", "fine_final_rate", "blurred_size", "max_passes")
        check_numbers("schedule.", self, (*positive, *factors, "usual_texture", "blurred_sharpness"))
        for less, more in (("usual_texture", "fine_texture"), ("blurred_sharpness", "usual_sharpness")):
            if getattr(self, more) <= getattr(self, less):
                raise UserError(f"schedule.{more} is {getattr(self, more)}; give more than schedule.{less}.")
        if self.level_ratio <= 1:
            raise UserError(f"schedule.level_ratio is {self.level_ratio}; give a number above 1.")


@dataclass
class TrainSettings:
    scene: SceneSettings = field(default_factory=SceneSettings)
    teacher: TeacherSettings = field(default_factory=TeacherSettings)
    output: str | None = None  # the run folder; null is outputs/<scene>/<time>
    iterations: int | None = None  # null follows the capture's size and effort
    recipe: str = "auto"  # light: null keys choose work that suits a CPU; full; auto is light without a GPU
    effort: float | None = None  # scales the steps and the budget of Gaussians; null is 1, or less in a light recipe
    speedup: bool = True  # store fewer channels than the teacher has, and decode them
    init: str | None = None  # a trained PLY or run; its Gaussians stay as they are, and only features are fitted
    check_init: bool = True  # stop if that model does not line up with the photos
    objects: bool = True  # find the scene's objects at the end, if the teacher has masks
    sh_degree: int = 3  # of the spherical harmonics, 0 to 3; with 0, a colour is the same from all sides
    sh_every: int | None = None  # steps between two more degrees of view dependence; null follows iterations
    coarse_steps: int | None = None  # so many first steps use smaller photos; null follows their size
    antialiased: bool = False  # keep a splat's brightness when it is smaller than a pixel
    features: FeatureSettings = field(default_factory=FeatureSettings)
    densify: DensifySettings = field(default_factory=DensifySettings)
    schedule: ScheduleSettings = field(default_factory=ScheduleSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    refine: RefineSettings = field(default_factory=RefineSettings)
    terms: list[Any] = field(default_factory=list)  # more losses: [{_target_: module.Class, argument: value}, ...]
    strategy: Any = None  # a densification rule of your own in place of densify.strategy: {_target_: module.Class}
    precision: str = "auto"  # auto: features and gradient sums on tensor cores, where there are any; fp32
    save_at: list[int] = field(default_factory=list)  # steps whose model is saved, besides the last
    checkpoint_every: int | None = None  # steps between checkpoints; null: two minutes; 0: none at intervals
    resume: bool = False  # continue the run in output, or start it if there is none
    debug: bool = False  # check every index and value, and keep the inputs of a view that fails
    device: str = "auto"  # auto, cuda, cuda:K or cpu
    seed: int = 0  # one seed gives the same model bytes on the same machine
    viewer: bool = False  # watch the training in a browser
    viewer_host: str = "127.0.0.1"  # 0.0.0.0 lets other machines in, with no password
    viewer_port: int = 8080  # or the next free one; 0 takes any

    def __post_init__(self) -> None:
        check_numbers("", self, positive=("iterations", "effort", "sh_every"))
        if self.recipe not in ("auto", "light", "full"):
            raise UserError(f"recipe is '{self.recipe}'; use auto, light or full.")
        if self.sh_degree > 3:
            raise UserError(f"sh_degree is {self.sh_degree}; use 0, 1, 2 or 3.")
        if self.precision not in PRECISIONS:
            raise UserError(f"precision is '{self.precision}'; use auto or fp32.")
        if self.strategy is not None and self.init is not None:
            raise UserError("init keeps a model's Gaussians as they are, so it takes no strategy; drop one key.")
        if self.init is not None and (self.refine.exposure or self.refine.pose or self.refine.focal):
            raise UserError("init fits only features, so it refines no exposure, pose or focal length; drop one key.")
