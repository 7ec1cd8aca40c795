"""The memory behind a native struct's Span fields."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .backend import Backend
from .structs import Span

_ALIGNMENT_WORDS = 64
_SANITIZING = os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "") not in ("", "0")


class Buffers(dict[str, Tensor]):
    """Keeps tensors alive while the struct points at them.

    An allocation costs the host as much as a small kernel costs the GPU, so scratch fields that live equally long
    share one. In debug mode and under compute-sanitizer each has its own, so that an overrun meets no neighbour.
    """

    def __init__(self, struct: Any, backend: Backend, *, reused: bool = False) -> None:
        """Reused buffers serve one call after another, and keep a group for as long as it fits."""
        self.struct, self.backend, self.reused = struct, backend, reused
        self.sizes: dict[str, Any] = {}
        struct_type: Any = type(struct)
        self._struct_words, self._places = memoryview(struct).cast("B").cast("q"), _places(struct_type)
        self._fields: dict[str, dict[str, int]] = {}  # per group: each field's length in words
        self._addresses: dict[str, int] = {}  # of each group's tensor, as the struct has it
        self._slices: dict[str, Tensor] = {}

    def __missing__(self, name: str) -> Tensor:
        """A scratch field that shares its tensor, as int32."""
        if name in self._slices:
            return self._slices[name]
        for group, fields in self._fields.items():
            if name in fields and group in self:
                words = fields[name]
                offset = (self._struct_words[self._places[name]] - self._addresses[group]) // 4 if words else 0
                part = self[group][offset : offset + words]
                if group in self.sizes and self.reused:  # it stays from call to call, and so can the slice
                    self._slices[name] = part
                return part
        raise KeyError(name)

    def point(self, name: str, tensor: Tensor | None) -> None:
        """Set a field to a contiguous tensor that the caller keeps alive."""
        self.point_all((name,), (tensor,))

    def bind(self, name: str, tensor: Tensor) -> None:
        self.point_all((name,), (tensor,), keep=True)

    def point_all(self, names: Sequence[str], tensors: Sequence[Tensor | None], *, keep: bool = False) -> None:
        places, struct = self._places, self._struct_words
        for name, tensor in zip(names, tensors, strict=True):
            place = places[name]
            if tensor is None:
                struct[place] = struct[place + 1] = 0
            elif tensor.is_contiguous():
                struct[place], struct[place + 1] = tensor.data_ptr(), tensor.nbytes
                if keep:
                    self[name] = tensor
            else:
                raise ValueError(
                    f"{name} has shape {list(tensor.shape)} and strides {tensor.stride()}; expected contiguous"
                )

    def allocate(self, group: str, **words: int) -> None:
        """Uninitialised fields, each of so many four-byte words, to be released under the name `group`."""
        self.pop(group, None)  # first, so that its memory can serve again
        if group in self.sizes:
            self._slices.clear()
        self._fields[group] = words
        if self.backend.checked or _SANITIZING:
            for name, count in words.items():
                self.bind(name, self.backend.empty(count, torch.int32))
        else:
            room = sum(words.values()) + _ALIGNMENT_WORDS * len(words)
            self._share(group, self.backend.empty(room, torch.int32))

    def holds(self, group: str) -> bool:
        return group in self._fields

    def must_allocate(self, group: str, size: Any) -> bool:
        """False if the group is reused, and was last allocated for this size."""
        is_new, self.sizes[group] = self.sizes.get(group) != size, size
        return is_new or not self.reused

    def release(self, *groups: str) -> None:
        struct = self._struct_words
        for group in groups:
            if group in self or group in self._fields:
                self.pop(group, None)
                self.sizes.pop(group, None)
                for name in self._fields.pop(group, ()):
                    self.pop(name, None)
                    place = self._places[name]
                    struct[place] = struct[place + 1] = 0

    def adopt(self, tensors: Iterable[tuple[str, Tensor]]) -> None:
        """Take back tensors that were kept elsewhere, and may have moved."""
        for name, tensor in tensors:
            if name not in self._fields:
                self.bind(name, tensor)
            elif tensor.data_ptr() == self._addresses[name]:
                self[name] = tensor
            else:
                self._share(name, tensor)

    def _share(self, group: str, tensor: Tensor) -> None:
        self[group], places, struct = tensor, self._places, self._struct_words
        self._addresses[group] = address = tensor.data_ptr()
        for name, words in self._fields[group].items():
            place = places[name]
            struct[place], struct[place + 1] = address if words else 0, 4 * words
            address += 4 * (words + -words % _ALIGNMENT_WORDS)


def roomy(count: int) -> int:
    """At most an eighth more. Sizes then repeat from view to view, which lets PyTorch's allocator reuse its blocks."""
    step = 1 << max(count.bit_length() - 4, 0)
    return -(-count // step) * step


@cache
def _places(struct_type: Any) -> dict[str, int]:
    """Where each Span field lies, in eight-byte words."""
    return {name: getattr(struct_type, name).offset // 8 for name, kind in struct_type._fields_ if kind is Span}
