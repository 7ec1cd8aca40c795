"""Failures of the machine or of a kernel, as one line that says what helps."""

import errno
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from rasterizer import KernelError
from rasterizer.native.backend import FrameError
from training.checkpoints import Checkpoints
from training.resume import has_last_checkpoint
from utils.command_line import command_line
from utils.machine_errors import NO_MEMORY
from utils.user_error import UserError

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@contextmanager
def explained_failures(folder: Path, device: torch.device) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError, MemoryError, RuntimeError) as error:
        problem = _explain(error, folder, device)
        if problem is None:
            raise
        steps = Checkpoints(folder).steps()
        kept = f" The checkpoint of step {steps[-1]:,} is kept, for {resume_keys(folder)}." if steps else ""
        if isinstance(error, FrameError) and error.snapshot is not None:
            kept += f" To run the view alone: {command_line('replay', snapshot=error.snapshot)}"
        raise UserError(problem + kept) from error


def resume_keys(folder: Path) -> str:
    return f"output={shlex.quote(str(folder))} resume=true"


def _explain(error: Exception, folder: Path, device: torch.device) -> str | None:
    if isinstance(error, UserError):
        return str(error) if getattr(error.__cause__, "errno", None) in _DISK_ERRORS else None
    if isinstance(error, OSError):
        is_ours = error.filename is None or Path(str(error.filename)).is_relative_to(folder)
        if not (is_ours and error.errno in _DISK_ERRORS):
            return None
        return f"cannot write in '{folder}': {error.strerror}. Check its free space and permissions."
    text = str(error).partition("\n")[0].rstrip(".")
    if isinstance(error, MemoryError) or NO_MEMORY.search(text):
        if has_last_checkpoint(folder):
            return (
                f"out of memory on {device} after the last step. Resume once other programs have freed the memory, "
                f"or with {'device=cpu or ' if device.type == 'cuda' else ''}objects=false."
            )
        return (
            f"out of memory while training on {device}. Lower densify.max_gaussians, which a resumed run may change; "
            "or start again with a lower features.dim, speedup=true or scene.downscale=2; "
            "or stop other programs that use the memory."
        )
    if isinstance(error, KernelError):
        return f"{text}."
    if text.startswith("CUDA error"):
        return f"{text}. The cause is earlier work on the GPU; add debug=true to find the stage."
    return None
