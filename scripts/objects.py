"""List a run's things, and what each stands on: a table, things.json and a contact sheet.

python scripts/objects.py run=DIR
python scripts/objects.py run=DIR parts=true
python scripts/objects.py run=DIR vocabulary=[chair,table,mug]
python scripts/objects.py run=DIR vocabulary=words.txt most=200
"""

from dataclasses import dataclass

from apps.asking.settings import ListingSettings
from configs.run_schema import RunChoice
from feature3dgs.cli.command import run_command


@dataclass
class ObjectsConfig(ListingSettings, RunChoice):
    pass


def main(config: ObjectsConfig) -> None:
    from apps.asking.listing import list_objects
    from feature3dgs.cli.chosen_run import open_chosen_run

    run = open_chosen_run(config)
    print(f"Wrote {list_objects(run, config)}")


if __name__ == "__main__":
    run_command("objects", ObjectsConfig, main)
