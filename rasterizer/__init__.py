"""Differentiable Gaussian splatting of colour, features, depth and alpha."""

from .camera import Camera
from .reference import rasterize_reference as rasterize
from .rendering import Rendering

__all__ = ["Camera", "Rendering", "rasterize"]
