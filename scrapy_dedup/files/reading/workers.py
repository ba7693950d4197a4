"""Run one function on many tasks in other processes, and get the answers in order."""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Generic, Self, TypeVar

_MOST = 4
"""More workers than this would only wait for the process that feeds them."""
_Task = TypeVar("_Task")
_Answer = TypeVar("_Answer")


def worker_count(jobs: int | None) -> int:
    """How many workers to use for `--jobs`; by default, one a core."""
    # Workers are forked, since a rule cannot be pickled. Only Linux makes that safe.
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    count = jobs or min(len(os.sched_getaffinity(0)), _MOST)
    return count if count > 1 else 0


class Workers(Generic[_Task, _Answer]):
    """Processes that start when they are first needed, and end with the `with` block.

    They only save time. A task that fails in a worker, or whose worker has died, gets no answer.
    The caller then does it, and so meets any error itself.
    """

    def __init__(self, function: Callable[[_Task], _Answer], count: int) -> None:
        self._function = function
        self._unstarted = count
        self._pipes: list[Connection] = []
        self._processes: list[BaseProcess] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.kill()
            process.join()

    def attempt(self, tasks: Iterable[_Task]) -> Iterator[tuple[_Task, _Answer | None]]:
        """Each task with its answer, or with None. Use up one call before making the next."""
        busy: deque[tuple[_Task, Connection]] = deque()
        for task in tasks:
            self._start()
            if not self._pipes:
                yield task, None
            elif len(busy) < len(self._pipes):
                pipe = self._pipes[len(busy)]
                _send(pipe, task)
                busy.append((task, pipe))
            else:
                oldest, pipe = busy.popleft()
                answer = _receive(pipe)
                _send(pipe, task)
                busy.append((task, pipe))
                yield oldest, answer
        for task, pipe in busy:
            yield task, _receive(pipe)

    def _start(self) -> None:
        while self._unstarted:
            self._unstarted -= 1
            context = multiprocessing.get_context("fork")
            with suppress(OSError):  # the system has no room for another process
                ours, theirs = context.Pipe()
                process = context.Process(target=self._serve, args=(ours, theirs), daemon=True)
                process.start()
                theirs.close()
                self._pipes.append(ours)
                self._processes.append(process)

    def _serve(self, parent_end: Connection, pipe: Connection) -> None:
        """A worker's whole life."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
        # Once only the parent holds its ends, this worker stops when it does, even by a kill.
        for inherited in [*self._pipes, parent_end]:
            inherited.close()
        with suppress(EOFError, OSError):
            while True:
                task = pipe.recv()
                try:
                    pipe.send(self._function(task))
                except Exception:
                    pipe.send(None)


def _send(pipe: Connection, task: object) -> None:
    with suppress(OSError):
        pipe.send(task)


def _receive(pipe: Connection) -> _Answer | None:
    try:
        answer: _Answer | None = pipe.recv()
    except (EOFError, OSError):
        return None
    return answer
