"""Export a run for splat viewers, as a page to share, for a planner, for NumPy or for the original Feature 3DGS.

python scripts/export.py run=DIR output=scene.spz
python scripts/export.py run=DIR format=splats output=scene.glb
python scripts/export.py run=DIR output=scene.html phrases=["red bicycle"]
python scripts/export.py run=DIR format=ply color=features
python scripts/export.py run=DIR format=mesh output=scene.glb
python scripts/export.py run=DIR format=points object="red chair"
python scripts/export.py run=DIR format=occupancy output=MAP heights=[0.1,1.2]
python scripts/export.py run=DIR format=mjcf output=MODEL scale=0.25
python scripts/export.py run=DIR format=original output=DIR2
"""

from pathlib import Path

from configs.export_schema import ExportConfig
from feature3dgs.cli.command import run_command


def main(config: ExportConfig) -> None:
    from apps.export.export_run import export_run
    from feature3dgs.cli.chosen_run import open_chosen_run

    run = open_chosen_run(config, with_features=config.uses_features)
    inputs = [Path(given).expanduser() for given in (config.run, config.labels) if given]
    print(f"Wrote {export_run(run, config, inputs)}")


if __name__ == "__main__":
    run_command("export", ExportConfig, main)
