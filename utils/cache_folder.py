"""Where everything that can be made again is kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """$FEATURE3DGS_CACHE, else $XDG_CACHE_HOME/feature3dgs, else ~/.cache/feature3dgs. It may not exist yet."""
    if chosen := os.environ.get("FEATURE3DGS_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "feature3dgs"
