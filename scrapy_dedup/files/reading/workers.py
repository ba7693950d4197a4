"""Run one function on many tasks in other processes, and get the answers in order."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Generic, Self, TypeVar

_MOST_CORES = 4
"""More workers would only wait for the process that feeds them."""
_QUEUED = 4
"""The tasks that a worker is given in advance, so that it never waits for the next."""
_WINDOW = 8
"""The tasks that are read ahead, for each worker."""
_PIPE_BYTES = 1 << 20
_Task = TypeVar("_Task")
_Answer = TypeVar("_Answer")


def worker_count(jobs: int | None) -> int:
    """How many workers it takes, beside this process, to use `jobs` cores; by default, all."""
    # Workers are forked, since a rule cannot be pickled. Only Linux makes that safe.
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    cores = jobs or min(len(os.sched_getaffinity(0)), _MOST_CORES)
    return cores - 1


@dataclass
class _Slot(Generic[_Task, _Answer]):
    task: _Task
    answer: _Answer | None = None
    pipe: Connection | None = None
    """Where the answer will come from, while a worker has the task."""


class Workers(Generic[_Task, _Answer]):
    """Processes that start when they are first needed, and end with the `with` block.

    They only save time. A task gets no answer if the workers are all busy, if it fails in a
    worker, or if its worker has died. The caller then does it, and so meets any error itself.
    """

    def __init__(self, function: Callable[[_Task], _Answer], count: int) -> None:
        self._function = function
        self._unstarted = count
        self._pipes: dict[Connection, deque[_Slot[_Task, _Answer]]] = {}
        """The pipe to each worker, with the tasks that it has yet to answer."""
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
        waiting: deque[_Slot[_Task, _Answer]] = deque()
        for task in tasks:
            self._start()
            slot: _Slot[_Task, _Answer] = _Slot(task)
            waiting.append(slot)
            self._hand_out(slot)
            if len(waiting) > _WINDOW * len(self._pipes):
                yield self._finish(waiting.popleft())
        yield from map(self._finish, waiting)

    def _hand_out(self, slot: "_Slot[_Task, _Answer]") -> None:
        """Give a task to the worker that has the fewest, unless even that one has enough."""
        for pipe, queue in self._pipes.items():
            while queue and pipe.poll():
                self._collect(pipe)
        if not self._pipes:
            return
        pipe = min(self._pipes, key=lambda pipe: len(self._pipes[pipe]))
        if len(self._pipes[pipe]) < _QUEUED:
            with suppress(OSError):
                pipe.send(slot.task)
                slot.pipe = pipe
                self._pipes[pipe].append(slot)

    def _collect(self, pipe: Connection) -> None:
        slot = self._pipes[pipe].popleft()
        slot.pipe = None
        with suppress(EOFError, OSError):
            slot.answer = pipe.recv()

    def _finish(self, slot: "_Slot[_Task, _Answer]") -> tuple[_Task, _Answer | None]:
        while slot.pipe:
            self._collect(slot.pipe)
        return slot.task, slot.answer

    def _start(self) -> None:
        if self._unstarted and threading.active_count() > 1:
            self._unstarted = 0  # a fork could copy a lock that another thread holds, for good
        while self._unstarted:
            self._unstarted -= 1
            context = multiprocessing.get_context("fork")
            with suppress(OSError):  # the system has no room for another process
                ours, theirs = _open_pipe()
                process = context.Process(target=self._serve, args=(ours, theirs), daemon=True)
                process.start()
                theirs.close()
                self._pipes[ours] = deque()
                self._processes.append(process)

    def _serve(self, parent_end: Connection, pipe: Connection) -> None:
        """A worker's whole life."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
        # Once only the parent holds its ends, this worker stops when it does, even by a kill.
        for inherited in [*self._pipes, parent_end]:
            inherited.close()
        # A thread takes the tasks, or both ends of the pipe could wait for each other to read.
        tasks: SimpleQueue[_Task] = SimpleQueue()
        threading.Thread(target=_take_tasks, args=(pipe, tasks), daemon=True).start()
        with suppress(OSError):
            while True:
                task = tasks.get()
                try:
                    pipe.send(self._function(task))
                except Exception:
                    pipe.send(None)


def _open_pipe() -> tuple[Connection, Connection]:
    """Like `multiprocessing.Pipe`, but with room for the queued tasks, so that sending is quick."""
    ends = []
    for end in socket.socketpair():
        end.setblocking(True)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _PIPE_BYTES)
        ends.append(Connection(end.detach()))
    return ends[0], ends[1]


def _take_tasks(pipe: Connection, tasks: SimpleQueue[_Task]) -> None:
    try:
        while True:
            tasks.put(pipe.recv())
    finally:
        os._exit(0)
