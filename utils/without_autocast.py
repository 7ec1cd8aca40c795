"""Working in float32 inside a caller's `torch.autocast`, which would hand the kernels half-precision products."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from inspect import isfunction
from typing import TypeVar

import torch

_Class = TypeVar("_Class", bound=type)


@contextmanager
def without_autocast() -> Iterator[None]:
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


def methods_without_autocast(cls: _Class) -> _Class:
    """Every public method and property that the class defines, so that a new one cannot be forgotten."""
    for name, member in list(vars(cls).items()):
        if name in ("__eq__", "__hash__") or (name.startswith("_") and not name.endswith("__")):
            continue
        if isfunction(member):
            setattr(cls, name, without_autocast()(member))
        elif isinstance(member, property) and member.fget is not None:
            setattr(cls, name, member.getter(without_autocast()(member.fget)))
        elif isinstance(member, cached_property):
            member.func = without_autocast()(member.func)
    return cls
