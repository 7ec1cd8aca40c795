"""Find things in a run by phrase, picture or click, or give each Gaussian a label.

python scripts/query.py run=DIR text="red bicycle"
python scripts/query.py run=DIR text=[rug,"piano stool"] views=test
python scripts/query.py run=DIR text="what is on the desk"
python scripts/query.py run=DIR text="mug left of the laptop" view=IMG_0001
python scripts/query.py run=DIR text="vase + flowers - object 12"
python scripts/query.py run=DIR image=mug.jpg nearest_to=laptop
python scripts/query.py run=DIR pick=IMG_0001@400,250
python scripts/query.py run=DIR click=IMG_0001@400,250
python scripts/query.py run=DIR labels=[floor,wall,chair]
"""

from dataclasses import dataclass, field

from apps.asking.settings import QuerySettings
from configs.run_schema import RunChoice
from feature3dgs.cli.command import run_command
from teachers.settings import TeacherChoice


@dataclass
class QueryConfig(QuerySettings, RunChoice):
    teacher: TeacherChoice = field(default_factory=TeacherChoice)


def main(config: QueryConfig) -> None:
    from apps.asking.query import answer
    from feature3dgs.cli.chosen_run import open_chosen_run

    run = open_chosen_run(config, config.teacher)
    answer(run, config)


if __name__ == "__main__":
    run_command("query", QueryConfig, main)
