"""Dynamic batching, which shares a model query's fixed cost among requests that have queued."""

import asyncio
from collections.abc import Callable, Sequence


class DynamicBatcher[Request, Result]:
    """Passes the requests of one iteration of the event loop to one call. It waits for no more."""

    def __init__(self, process_batch: Callable[[Sequence[Request]], Sequence[Result]]) -> None:
        self._process_batch = process_batch
        self._queues: dict[object, dict[asyncio.Future[Result], Request]] = {}  # by event loop

    def submit(self, request: Request) -> asyncio.Future[Result]:
        """Return the future result of ``request``."""
        loop = asyncio.get_running_loop()
        if loop not in self._queues:
            self._queues[loop] = {}
            loop.call_soon(self._flush_queue, loop)
        self._queues[loop][future := loop.create_future()] = request
        return future

    def _flush_queue(self, loop: object) -> None:
        queue = {f: request for f, request in self._queues.pop(loop).items() if not f.cancelled()}
        try:
            results = self._process_batch(list(queue.values()))
        except Exception as error:
            for future in queue:
                future.set_exception(error)
        else:
            for future, result in zip(queue, results, strict=True):
                future.set_result(result)
