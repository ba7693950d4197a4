"""Real processes that start quickly: each is forked from one that has already imported Scrapy."""

import multiprocessing
import os
import runpy
import signal
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


class Forked:
    """`python ARGUMENTS`, for `-m MODULE ...` or `-c CODE ...`, with its streams in files."""

    def __init__(self, arguments, folder, env, streams):
        self._process = _CONTEXT.Process(target=_run, args=(arguments, folder, env, streams))
        self._process.start()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=120):
        self._process.join(timeout)
        assert self.poll() is not None, f"The process still runs after {timeout} s."
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.wait()


def _run(arguments, folder, env, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, (name, mode) in enumerate([("stdin", "r"), ("stdout", "w"), ("stderr", "w")]):
        with streams[number].open(mode) as file:
            os.dup2(file.fileno(), number)
        buffering = 1 if name == "stderr" else -1
        stream = open(number, mode, buffering, "utf-8", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
    option, program, *rest = arguments
    sys.argv = [program, *rest]
    if option == "-m":
        runpy.run_module(program, run_name="__main__")
    else:
        exec(program, {"__name__": "__main__"})
