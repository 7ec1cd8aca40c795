"""Opening a .npy file, from any thread."""

import threading
from pathlib import Path
from tokenize import TokenError

import numpy as np

# NumPy reads the header with `ast`, where Python 3.11 before 3.11.8 fails at random if two threads meet.
_PARSING = threading.Lock()


def map_npy(path: Path) -> np.ndarray:
    """Read-only and mapped, so that a false shape allocates nothing. A damaged file raises ValueError."""
    try:
        with _PARSING:
            return np.lib.format.open_memmap(path, mode="r")  # noqa: TID251
    except (ArithmeticError, LookupError, RecursionError, SyntaxError, TokenError, TypeError) as error:
        raise ValueError("its header is damaged") from error
