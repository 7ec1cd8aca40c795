"""Find where a new photo was taken, in a run's frame and unit.

python scripts/locate.py run=DIR image=photo.jpg
python scripts/locate.py run=DIR image=FOLDER intrinsics=[525,525,320,240]
"""

from dataclasses import dataclass

from apps.locating.settings import LocateSettings
from configs.run_schema import RunChoice
from feature3dgs.cli.command import run_command


@dataclass
class LocateConfig(LocateSettings, RunChoice):
    pass


def main(config: LocateConfig) -> None:
    from apps.locating.locate_photos import locate_photos
    from feature3dgs.cli.chosen_run import open_chosen_run

    print(f"Wrote {locate_photos(open_chosen_run(config, with_features=False), config)}")


if __name__ == "__main__":
    run_command("locate", LocateConfig, main)
