"""What the browsers asked for, in order."""

import threading
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any


class Requests:
    """viser calls back from threads of its own. They only queue work here, for the thread that owns the model."""

    def __init__(self) -> None:
        self.arrived = threading.Event()
        self.client: Any = None  # the browser whose request was taken last
        self._queue: deque[tuple[partial[object], bool, Any]] = deque()

    def __bool__(self) -> bool:
        return bool(self._queue)

    def later(
        self,
        action: Callable[..., object],
        read: Callable[[Any], tuple[Any, ...]] = lambda _: (),
        *,
        is_stream: bool = False,
    ) -> Callable[[Any], Coroutine[None, None, None]]:
        """A callback for viser. Coroutines are called in the order of their events, and functions are not.

        `read` takes the action's arguments from the event at once: a camera or a control may have changed by the time
        that the action runs. Of a stream, such as a slider's events, only the last matters.
        """

        async def queue(event: Any) -> None:
            if event.client is not None:  # the viewer's own changes to a control raise events too
                self._queue.append((partial(action, *read(event)), is_stream, event.client))
                self.arrived.set()

        return queue

    def take(self) -> Callable[[], object]:
        request, is_stream, self.client = self._queue.popleft()
        while is_stream and self._queue and self._queue[0][0].func is request.func:
            request, _, self.client = self._queue.popleft()
        return request
