"""Delete, extract or recolour things, and save the result as a new run.

python scripts/edit.py run=DIR edit="delete bonsai tree"
python scripts/edit.py run=DIR edit="extract IMG_0001@400,250" output=DIR2
python scripts/edit.py run=DIR edit=["recolor rug to navy","delete books"]
python scripts/edit.py run=DIR edit=edit_color.yaml
"""

from dataclasses import dataclass, field, replace

from configs.command import run_command
from configs.run_schema import RunChoice
from semantics.settings import THRESHOLD
from teachers.settings import TeacherChoice
from utils.command_line import command_line
from utils.user_error import UserError


@dataclass
class EditConfig(RunChoice):
    # "delete X", "extract X" or "recolor X to COLOUR", where X is a phrase or VIEW@X,Y; or an edit YAML file of the
    # original. A list is applied in turn.
    edit: list[str] = field(default_factory=list)
    threshold: float = THRESHOLD  # between 0 and 1; lower values select more
    output: str | None = None  # the new run's folder; by default outputs/edited/<time>
    teacher: TeacherChoice = field(default_factory=TeacherChoice)
    device: str = "auto"  # auto, cuda, cuda:K or cpu


def main(config: EditConfig) -> None:
    from editing.edit_steps import check_output, edit_run, save_edited
    from runs.open import open_run
    from teachers.custom import chosen_teacher, with_teacher
    from utils.pick_device import pick_device

    if not config.edit:
        raise UserError('there is nothing to do; give an edit, such as edit="delete red bicycle".')
    check_output(config.output)
    run = open_run(config.run, pick_device(config.device), config.iteration)
    run = replace(run, teacher=with_teacher(run.teacher, chosen_teacher(config.teacher)))
    print(run.summary())
    folder = save_edited(edit_run(run, config.edit, config.threshold), config.output)
    print(f"Wrote {folder}\nNext: {command_line('render', run=folder)}")


if __name__ == "__main__":
    run_command("edit", EditConfig, main)
