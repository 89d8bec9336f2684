"""Let the programs of a launch wait for each other in Triton's interpreter, as those of stream-K do.

The interpreter runs programs one after another, so one that spins on a flag would wait for ever. Here it is
set aside, and the others run. Threads hold the programs that wait, and only one runs at any time.
"""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

_SPINS = 16  # polls in a row, with one answer, that count as waiting


class Programs:
    """One launch. `run_all` takes the place of the kernel in the interpreter's loop over the grid."""

    def __init__(
        self, builder: Any, kernel: Callable[..., Any], grid: Sequence[int], on_progress: Callable[[], None]
    ) -> None:
        self._builder, self._kernel, self._on_progress = builder, kernel, on_progress
        self._pending = itertools.product(*map(range, grid))
        self._waiting: deque[threading.Event] = deque()
        self._threads: list[threading.Thread] = []
        self._arguments: dict[str, Any] | None = None
        self._error: BaseException | None = None
        self._has_pending = True
        self._seen, self._reads = b"", 0

    def run_all(self, /, **arguments: Any) -> None:
        """Only the first call does anything."""
        if self._arguments is not None:
            return
        self._arguments = arguments
        self._run_pending()
        for thread in self._threads:
            thread.join()
        if self._error:
            raise self._error

    def after_poll(self, pointers: Any, values: Any) -> None:
        """Call it after each atomic and each volatile load."""
        seen = pointers.data.tobytes() + values.data.tobytes()
        self._seen, self._reads = seen, self._reads + 1 if seen == self._seen else 0
        if self._reads >= _SPINS and (self._has_pending or self._waiting):
            self._let_others_run()

    def _run_pending(self) -> None:
        try:
            for index in self._pending:
                self._builder.grid_idx, self._reads = index, 0
                self._on_progress()
                self._kernel(**self._arguments or {})
        except BaseException as error:
            self._error = self._error or error
        self._has_pending = False
        if self._waiting:
            self._waiting.popleft().set()

    def _let_others_run(self) -> None:
        index, turn = self._builder.grid_idx, threading.Event()
        self._waiting.append(turn)
        if self._has_pending:
            self._threads.append(threading.Thread(target=self._run_pending, daemon=True))
            self._threads[-1].start()
        else:
            self._waiting.popleft().set()
        turn.wait()
        if self._error:
            raise InterruptedError  # what it waits for may never come
        self._builder.grid_idx, self._reads = index, 0
