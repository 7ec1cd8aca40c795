"""What SAM and SigLIP are made of, as plain tensors. On a GPU they work in float16, and never load cuDNN.

On a processor that multiplies bfloat16 they work in that, and on any other in float32.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from teachers.models.kernels import has_kernels, run_stage

_MOST_FUSED_CHANNELS = 2048
# cuDNN's attention builds a plan for each new shape, which takes longer than all the calls with that shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Linear(NamedTuple):
    weight: Tensor  # [out, in]
    bias: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        if rows.is_cuda or rows.numel() == 0:
            return F.linear(rows, self.weight, self.bias)
        # PyTorch gives products to MKL and convolutions to oneDNN, which is twice as fast on AMD's processors.
        column = rows.reshape(1, -1, 1, rows.shape[-1]).permute(0, 3, 1, 2)
        products = F.conv2d(column, self.weight[..., None, None], self.bias)
        return products.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1).contiguous()

    def with_gelu(self, rows: Tensor, approximate: str = "none") -> Tensor:
        """A GPU applies it as it writes the product, always by tanh, which differs by less than float16 resolves."""
        if not rows.is_cuda:  # bfloat16 does not resolve the difference either, and has a quick kernel only without
            return F.gelu(self(rows), approximate="none" if rows.dtype == torch.bfloat16 else approximate)
        product = torch._addmm_activation(self.bias, rows.flatten(0, -2), self.weight.T, use_gelu=True)
        return product.unflatten(0, rows.shape[:-1])


class Norm(NamedTuple):
    weight: Tensor
    bias: Tensor
    eps: float

    def __call__(self, rows: Tensor) -> Tensor:
        return F.layer_norm(rows, self.weight.shape, self.weight, self.bias, self.eps)

    def of_sum(self, rows: Tensor, added: Tensor) -> Tensor:
        """The norm of `rows += added`. Both are contiguous, and of one shape."""
        channels = rows.shape[-1]
        if not has_kernels(rows.device) or channels % 8 or channels > _MOST_FUSED_CHANNELS:
            return self(rows.add_(added))
        normed, sizes = torch.empty_like(rows), {"count": rows.numel() // channels, "channels": channels}
        run_stage("add_and_norm", **sizes, rows=rows, added=added, normed=normed, **self._asdict())
        return normed


def working_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if multiplies_bfloat16() else torch.float32


def multiplies_bfloat16() -> bool:
    """In hardware. oneDNN also accepts it where it would emulate it, more slowly than float32."""
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)  # PyTorch 2.4 cannot tell
    return has_instructions() and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def attend(queries: Tensor, keys: Tensor, values: Tensor, scale: float | None = None) -> Tensor:
    """Each is [B, n, heads, d], and so is the result."""
    with sdpa_kernel(_ATTENTION_KERNELS):
        by_head = queries.transpose(1, 2), keys.transpose(1, 2), values.transpose(1, 2)
        return F.scaled_dot_product_attention(*by_head, scale=scale).transpose(1, 2)


def patches(pixels: Tensor, side_px: int) -> Tensor:
    """[B, C, H, W] to [B, rows, columns, C * side_px^2], in the order of a convolution's weights."""
    return pixels.unfold(2, side_px, side_px).unfold(3, side_px, side_px).permute(0, 2, 3, 1, 4, 5).flatten(3)


def sent(values: object, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """A few numbers on the device, without waiting for the work that is queued there."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=True)
