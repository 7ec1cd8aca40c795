"""A video to its frames. Nothing here imports PyTorch, so it can run on a thread while PyTorch loads."""

from scene.video.choose import choose_frames
from scene.video.frames import ChosenFrame, cut_frames, write_frames

__all__ = ["ChosenFrame", "choose_frames", "cut_frames", "write_frames"]
