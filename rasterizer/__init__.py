"""Differentiable Gaussian splatting of colour, features, depth and alpha."""

from .autograd import rasterize
from .camera import Camera
from .native.backend import KernelError
from .native.toolchain import BuildError
from .rendering import Rendering

__all__ = ["BuildError", "Camera", "KernelError", "Rendering", "rasterize"]
