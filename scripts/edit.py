"""Delete, extract, recolour, move or copy things, correct their names, or crop, and save a new run.

python scripts/edit.py run=DIR edit="delete bonsai tree + wooden stand"
python scripts/edit.py run=DIR edit="move teapot by [0.3,0,0]"
python scripts/edit.py run=DIR edit="extract IMG_0001@400,250 centered" output=DIR2
python scripts/edit.py run=DIR edit=["recolor rug to navy","delete books"]
python scripts/edit.py run=DIR edit="name object 12 + object 40 as printer"
python scripts/edit.py run=DIR edit="insert DIR2 on table scaled by 0.5"
python scripts/edit.py run=DIR edit=[clean,upright]
python scripts/edit.py run=DIR edit=edit_color.yaml
"""

from dataclasses import dataclass, field

from configs.run_schema import RunChoice
from feature3dgs.cli.command import run_command
from semantics.settings import THRESHOLD
from teachers.settings import TeacherChoice
from utils.command_line import command_line
from utils.user_error import UserError


@dataclass
class EditConfig(RunChoice):
    # "delete S", "extract S", "extract S centered", "recolor S to COLOUR", "move S by [X,Y,Z]", "rotate S by DEGREES",
    # "scale S by FACTOR", "duplicate S by [X,Y,Z]", "crop to S", "name S as NAME", "dismiss S", "insert RUN on S",
    # "insert RUN at [X,Y,Z]", clean, upright, or an edit YAML file of the original.
    # A list is applied in turn. S is a phrase, "object ID", "instance N of PHRASE", VIEW@X,Y,
    # "box [X,Y,Z] to [X,Y,Z]", VIEW@MASK.png or selection.npy, or several of those joined by +, - and &.
    edit: list[str] = field(default_factory=list)
    threshold: float = THRESHOLD  # between 0 and 1; lower values select more
    fill: bool = True  # continue the surface that a deleted or moved thing hid, and remove its shadow
    clean: bool = True  # follow the thing's outline; false takes exactly the selected Gaussians
    up: list[float] | None = None  # for edit=upright: the scene's up direction, such as [0,0,1]; by default it is found
    output: str | None = None  # the new run's folder; by default outputs/edited/<time>
    teacher: TeacherChoice = field(default_factory=TeacherChoice)


def main(config: EditConfig) -> None:
    from apps.editing.edit_steps import check_output, edit_run, save_edited
    from feature3dgs.cli.chosen_run import open_chosen_run

    if not config.edit:
        raise UserError('there is nothing to do; give an edit, such as edit="delete red bicycle".')
    check_output(config.output)
    run = open_chosen_run(config, config.teacher)
    edited = edit_run(run, config.edit, config.threshold, fill=config.fill, clean=config.clean, up=config.up)
    folder = save_edited(edited, config.output)
    print(f"Wrote {folder}\nNext: {command_line('render', run=folder)}")


if __name__ == "__main__":
    run_command("edit", EditConfig, main)
