"""Where a command's time went."""

import time

_process_start = [time.perf_counter() - time.process_time()]  # until this import, the process did nothing but compute


class Stopwatch:
    def __init__(self, began: float | None = None) -> None:
        self._began = self._lapped = time.perf_counter() if began is None else began
        self.parts: dict[str, float] = {}

    @staticmethod
    def for_command() -> "Stopwatch":
        """From the start of the process; or from now, for the later jobs of a sweep."""
        return Stopwatch(_process_start.pop() if _process_start else None)

    def lap(self, part: str) -> float:
        """Add the seconds since the last lap to `part`, and return them."""
        before, self._lapped = self._lapped, time.perf_counter()
        self.parts[part] = self.parts.get(part, 0.0) + self._lapped - before
        return self._lapped - before

    @property
    def seconds(self) -> float:
        """Up to the last lap."""
        return self._lapped - self._began
