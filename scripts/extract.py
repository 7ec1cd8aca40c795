"""Run a teacher over a capture's photos and keep the targets in the cache, ready for training.

    python scripts/extract.py scene.path=DIR teacher=regions teacher.every=4
    python scripts/extract.py scene.path=DIR teacher._target_=my.Teacher

An interrupted extraction goes on where it stopped.
"""

from dataclasses import dataclass, field

from feature3dgs.cli.command import run_command
from scene.settings import SceneSettings
from teachers.settings import TeacherSettings
from training.settings import TrainSettings
from utils.command_line import command_line
from utils.user_error import UserError


@dataclass
class ExtractConfig:
    scene: SceneSettings = field(default_factory=SceneSettings)
    teacher: TeacherSettings = field(default_factory=TeacherSettings)
    recipe: str = "auto"  # light: null keys choose work that suits a CPU; full; auto is light without a GPU
    device: str = "auto"  # auto, cuda, cuda:K or cpu


def main(config: ExtractConfig) -> None:
    from scene.open_scene import open_scene
    from teachers.custom import chosen_teacher, settings_for
    from teachers.target_set import prepare_targets
    from training.recipe.choice import with_chosen_inputs
    from utils.pick_device import pick_device

    device, custom = pick_device(config.device), chosen_teacher(config.teacher)
    given = TrainSettings(config.scene, settings_for(custom, config.teacher), recipe=config.recipe)
    capture = open_scene(given.scene, device)
    settings = with_chosen_inputs(given, capture, device)
    if settings.scene.downscale != (given.scene.downscale or 1):
        capture = open_scene(settings.scene, device)
    print(capture.summary())
    targets = prepare_targets(capture, settings.teacher, device, custom)
    if targets is None:
        raise UserError("teacher=none has nothing to extract; choose another, such as teacher=regions.")
    print(targets.summary())
    print(f"Next: {command_line('train')}, with the same scene and teacher keys")


if __name__ == "__main__":
    run_command("extract", ExtractConfig, main)
