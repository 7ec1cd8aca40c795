"""How much memory a device has for this process."""

import psutil
import torch


def usable_memory(device: torch.device) -> int:
    """In bytes: the card's total, or the fraction that PyTorch is held to; on a CPU, the machine's."""
    if device.type != "cuda":
        return psutil.virtual_memory().total
    fraction = getattr(torch.cuda, "get_per_process_memory_fraction", lambda _: 1.0)(device.index)
    return int(fraction * torch.cuda.get_device_properties(device).total_memory)


def is_crowded(device: torch.device) -> bool:
    """Whether PyTorch holds over half of a card's usable memory, in use or cached."""
    return device.type == "cuda" and torch.cuda.memory_reserved(device) > usable_memory(device) / 2
