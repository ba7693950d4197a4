"""Work that follows a run at a short distance, and costs nothing while the run is idle."""

import threading
from collections.abc import Callable


class Background:
    """Calls `task` on a thread, `delay` seconds after a `wake`. Wakes in between count once."""

    def __init__(self, name: str, task: Callable[[], None], delay: float) -> None:
        self._task = task
        self._delay = delay
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)
        self._starting = threading.Lock()

    def wake(self) -> None:
        if self._woken.is_set():
            return
        with self._starting:
            if self._thread.ident is None and not self._stopped.is_set():
                self._thread.start()
        self._woken.set()

    def stop(self) -> None:
        """Wait for a call that is under way, and make no more."""
        with self._starting:
            self._stopped.set()
        self._woken.set()
        if self._thread.ident is not None:
            self._thread.join()

    def _loop(self) -> None:
        while self._woken.wait() and not self._stopped.wait(self._delay):
            self._woken.clear()
            self._task()
            if self._stopped.is_set():
                return
