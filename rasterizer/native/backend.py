"""The loaded library of a device, and calls into it."""

import ctypes
import mmap
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..mode import is_debugging
from .build import SOURCE_FOLDER, build_library
from .structs import STRUCTS, Span
from .toolchain import cpu_toolchain, cuda_toolchain

FIRST_TENSOR_CORE_ARCHITECTURE = 80  # the first with bfloat16 products
_HUGE_PAGE_BYTES = 2**21
_CURRENT_GPU = torch.device("cuda")
_WAITING_STAGE = "project"  # for the count of pairs
_NO_SPAN = (None, 0)


class KernelError(RuntimeError):
    """A native stage failed. The message names the stage and, in debug mode, the buffer and the index."""


class FrameError(KernelError):
    """A view failed in debug mode."""

    def __init__(self, problem: str, remark: str = "", snapshot: Path | None = None) -> None:
        super().__init__(problem + remark)
        self.problem, self.snapshot = problem, snapshot


class Backend:
    def __init__(self, device: torch.device, checked: bool, sources: Path = SOURCE_FOLDER) -> None:
        self.device, self.checked, self.is_cuda = device, checked, device.type == "cuda"
        major, minor = torch.cuda.get_device_capability(device) if self.is_cuda else (0, 0)
        self.has_tensor_cores = 10 * major + minor >= FIRST_TENSOR_CORE_ARCHITECTURE
        toolchain = cuda_toolchain(10 * major + minor, checked) if self.is_cuda else cpu_toolchain(checked)
        self._library = ctypes.CDLL(path := str(build_library(toolchain, sources)))
        # A stage that only queues work on a GPU keeps the GIL: getting it back could take longer than the stage.
        self._queueing = ctypes.PyDLL(path) if self.is_cuda and sources == SOURCE_FOLDER else self._library
        self._stages: dict[str, Any] = {}

    def new_launch(self) -> Any:
        """Where work goes now: PyTorch's current stream, or its number of threads."""
        if self.is_cuda:  # torch.cuda.current_stream gives the same, at the cost of a launch
            return STRUCTS["Launch"](torch._C._cuda_getCurrentRawStream(self.device.index), self.device.index)
        return STRUCTS["Launch"](None, 0, torch.get_num_threads())

    def empty(self, shape: int | tuple[int, ...], dtype: torch.dtype = torch.float32) -> Tensor:
        """Memory that a stage must fill. In debug mode it starts as NaN or as indices out of any range."""
        # By keyword, which PyTorch parses a third faster.
        tensor = torch.empty(size=(shape,) if type(shape) is int else shape, dtype=dtype, device=self.device)  # type: ignore[arg-type]
        if not self.is_cuda and tensor.nbytes >= 2 * _HUGE_PAGE_BYTES:
            _ask_for_huge_pages(tensor)
        if self.checked:
            tensor.view(-1).view(torch.uint8).fill_(0xFF)
        return tensor

    def fetch(self, numbers: Tensor) -> Callable[[], list[int]]:
        """Starts a copy from the GPU. The result waits for it, but not for the work that was queued since."""
        copy, done = numbers.to("cpu", non_blocking=True), torch.cuda.current_stream(self.device).record_event()

        def result() -> list[int]:
            done.synchronize()
            return copy.tolist()

        return result

    def side_by_side(self, long: Callable[[], None], short: Callable[[], None]) -> None:
        """Queue two independent pieces of work on a GPU. Later work waits for both, so `short` may use any buffer."""
        own, side = torch.cuda.current_stream(self.device), self._side_stream
        side.wait_stream(own)
        try:
            long()
            with torch.cuda.stream(side):
                short()
        finally:
            own.wait_stream(side)

    @cached_property
    def _side_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device, priority=-1)

    def run(self, stage: str, arguments: Any, launch: Any = None) -> None:
        function = self._stages.get(stage)
        if function is None:
            function = self._stages[stage] = (self._library if stage == _WAITING_STAGE else self._queueing)[stage]
            function.restype = ctypes.c_char_p
        launch = launch or self.new_launch()
        if problem := function(ctypes.byref(arguments), ctypes.byref(launch)):
            raise KernelError(self._explain(stage, problem.decode(), arguments, launch))

    def _explain(self, stage: str, problem: str, arguments: Any, launch: Any) -> str:
        if problem == "index out of range":
            names = [name for name, found in _spans(arguments) if found.data == launch.fault_buffer]
            return f"stage '{stage}' reached index {launch.fault_index} of '{' or '.join(names)}', out of its range"
        hint = "" if self.checked else ". The cause may be earlier work; debug=true checks every stage"
        return f"stage '{stage}' failed: {problem}{hint}"


def backend_for(device: torch.device, sources: Path = SOURCE_FOLDER) -> Backend:
    """Of the rasterizer, or of other `sources` that are laid out as its own and may include them."""
    if device.index is None and device == _CURRENT_GPU:
        device = torch.device("cuda", torch.cuda.current_device())
    return _load(device, is_debugging(), sources)


def span(tensor: Tensor | None) -> tuple[int | None, int]:
    """A contiguous tensor as the value of a Span field. The caller keeps it alive."""
    return _NO_SPAN if tensor is None else (tensor.data_ptr(), tensor.nbytes)


@cache
def _load(device: torch.device, checked: bool, sources: Path) -> Backend:
    return Backend(device, checked, sources)


def _ask_for_huge_pages(tensor: Tensor) -> None:
    """Large host buffers come fresh from the system on every call, and faulting in small pages outlasts the blend."""
    if advice := getattr(mmap, "MADV_HUGEPAGE", 0):
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        start, size = ctypes.c_void_p(tensor.data_ptr() + skipped), ctypes.c_size_t(tensor.nbytes - skipped)
        ctypes.CDLL(None).madvise(start, size, advice)


def _spans(struct: Any) -> list[tuple[str, Span]]:
    found = []
    for name, *_ in struct._fields_:
        value = getattr(struct, name)
        if isinstance(value, Span):
            found.append((name, value))
        elif isinstance(value, ctypes.Structure):
            found += [(f"{name}.{inner}", s) for inner, s in _spans(value)]
        elif isinstance(value, ctypes.Array) and isinstance(value[0], ctypes.Structure):
            found += [(f"{name}[{i}].{inner}", s) for i, item in enumerate(value) for inner, s in _spans(item)]
    return found
