"""Train Gaussians that carry colour and a teacher's features.

python train.py                                    the built-in scene
python train.py scene=figurines                    a named scene, downloaded on first use
python train.py scene.path=DIR teacher=dinov2      any capture
python train.py scene.path=DIR preset=paper        the original's recipe
python train.py scene.path=DIR init=FILE.ply       add features to a trained model
python train.py viewer=true                        watch it in a browser
python train.py -m scene=ramen,teatime seed=0,1    a sweep, with one table of results
torchrun --nproc-per-node 4 train.py ...           one scene on four GPUs
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from configs.command import run_command
from training.job import train
from training.results_table import report_sweep
from training.settings import TrainSettings
from training.sharded.job import is_under_torchrun, train_sharded
from utils.command_line import command_line
from utils.user_error import UserError


def main(settings: TrainSettings) -> dict[str, Any] | None:
    result = _train(settings)
    if result is None:  # another rank reports
        return None
    folder, metrics = result
    scores = {"psnr": "PSNR {:.2f} dB", "ssim": "SSIM {:.3f}", "feature_cosine": "feature cosine {:.3f}"}
    held_out = ", ".join(text.format(metrics[name]) for name, text in scores.items() if metrics[name] is not None)
    print(
        f"{metrics['gaussians']:,} Gaussians after {metrics['iterations']:,} steps in "
        f"{metrics['train_seconds']:.1f} s, with at most {metrics['peak_memory_bytes'] / 1e9:.1f} GB"
    )
    print(f"Held out: {held_out or 'no views'}")
    print(f"Next: {command_line('render', run=folder)}")
    return metrics | {"run": str(folder)}


def _train(given: TrainSettings) -> tuple[Path, dict[str, Any]] | None:
    # The run does not record how it was watched, so it can be resumed with or without the viewer.
    settings = replace(given, **{key: getattr(TrainSettings, key) for key in ("viewer", "viewer_host", "viewer_port")})
    if not given.viewer:
        return train_sharded(settings) if is_under_torchrun() else train(settings)
    if is_under_torchrun():
        raise UserError(
            "viewer is true, but under torchrun no process holds the whole model. View a saved one instead."
        )
    from viewer.live import live_viewer

    with live_viewer(given.viewer_host, given.viewer_port) as hook:
        return train(settings, hook)


if __name__ == "__main__":
    run_command("train", TrainSettings, main, report_sweep)
