"""Differentiable Gaussian splatting of colour, features, depth and alpha."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .build_error import BuildError

if TYPE_CHECKING:
    from .autograd import rasterize
    from .camera import Camera
    from .native.backend import KernelError
    from .rendering import Rendering

__all__ = ["BuildError", "Camera", "KernelError", "Rendering", "rasterize"]

_MODULES = {"Camera": ".camera", "KernelError": ".native.backend", "Rendering": ".rendering", "rasterize": ".autograd"}


def __getattr__(name: str) -> Any:
    """On first use, so that a command's keys can be read without PyTorch."""
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    globals()[name] = getattr(import_module(_MODULES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
