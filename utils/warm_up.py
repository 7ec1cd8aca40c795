"""Loading PyTorch's usual GPU kernels on threads, while a command imports and reads.

CUDA loads each family of kernels at its first use, which takes up to a tenth of a second. A command meets dozens.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor

THREADS = 3
_LONG = 8192  # values: past this, sorting takes other kernels

# Of a float matrix [8, 8] and its row numbers, in about the order in which commands need them.
_USES: tuple[Callable[[Tensor, Tensor], object], ...] = (
    lambda x, i: (x @ x, x @ x[0]),
    lambda x, i: (x.long(), x + x, x * x, x / x, x.abs(), x == 0, x > 0),
    lambda x, i: (x.sum(), x.amax(), x.amin(), x.any(), x.mean()),
    lambda x, i: (x.where(x > 0, 0), x.nan_to_num(), i & i, ~i, x.round(), x.log(), x.exp(), x.sigmoid()),
    lambda x, i: (x.clone().index_add_(0, i, x), x[i], x.nonzero(), torch.cat([x, x])),
    lambda x, i: (x.norm(dim=0), x.max(dim=0), x.argmax(), x.argmin(), x.maximum(x), x.lerp(x, 0.5)),
    lambda x, i: (x.median(dim=0), x.topk(2), x.softmax(dim=0)),
    lambda x, i: (x.sort(), x.new_zeros(_LONG).sort(), i.new_zeros(_LONG).unique(return_inverse=True)),
    lambda x, i: (i.bincount(), i.cumsum(dim=0), i.repeat_interleave(i), i // 2, i % 2, x.gather(0, i[None]), x**3),
)


def warm_up(device: torch.device) -> None:
    """Returns at once. A failure is left to the command's own work, which will meet it too."""

    def load(uses: Iterator[Callable[[Tensor, Tensor], object]]) -> None:
        with suppress(RuntimeError):
            values, rows = torch.ones(8, 8, device=device), torch.arange(8, device=device)
            for use in uses:
                if threading.main_thread().is_alive():
                    use(values, rows)

    uses = iter(_USES)
    for _ in range(THREADS):
        threading.Thread(target=load, args=(uses,), name="warm_up").start()
