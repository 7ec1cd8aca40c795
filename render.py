"""Render a trained run as frames and a video of colour, features and depth.

python render.py                                   the newest run, along a path that suits its cameras
python render.py run=DIR path=test output=DIR2     the held-out views, under their photo names
python render.py run=DIR path=keys.json frames=300 a smooth path through a file's cameras
python render.py size=[1920,1080] background=[1,1,1] frames of that size, over white
python render.py run=DIR edit="delete red bicycle" an edit, which is shown but not saved
"""

from configs.render_schema import RenderConfig
from feature3dgs.cli.command import run_command


def main(config: RenderConfig) -> None:
    from apps.editing.assets import is_asset, staged, write_rgba_frames
    from apps.editing.edit_steps import edit_run, edited_frames_folder
    from apps.rendering.sequence import VIDEO_FILE, render_sequence
    from runs.open import open_run
    from utils.pick_device import pick_device

    device = pick_device(config.device)
    run = open_run(config.run, device, config.iteration, config.run_axes)
    print(f"{run.summary()}, on {device}")
    if config.edit:
        up, config.up = (config.up, [0.0, -1.0, 0.0]) if "upright" in config.edit else (None, config.up)
        run = edit_run(run, config.edit, up=up)
        config.output = config.output or str(edited_frames_folder(run, config.path, config.edit))
    folder = render_sequence(staged(run, config) if is_asset(run) else run, config)
    if is_asset(run):
        print(f"RGBA:   {write_rgba_frames(run, folder)}")
    print(f"Frames: {folder}\nVideo:  {folder / VIDEO_FILE}")


if __name__ == "__main__":
    run_command("render", RenderConfig, main)
