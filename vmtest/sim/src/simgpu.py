"""The simulated GPU and the step log, for workloads written in Python."""

import ctypes
import os
import time

HERE = os.path.dirname(os.path.abspath(__file__))


class GPU:
    """This process's GPU. ctypes drops the interpreter lock in each call, as PyTorch does in a sync."""

    def __init__(self) -> None:
        self._cuda = ctypes.CDLL(os.path.join(HERE, "libcuda.so.1"))
        if self._cuda.cuInit(0) != 0:
            raise RuntimeError("cuInit failed")

    def launch(self, ms: float) -> None:
        self._cuda.cuLaunchKernel(None, int(ms * 1e6), 1, 1, 1, 1, 1, 0, None, None, None)

    def synchronize(self) -> None:
        self._cuda.cuStreamSynchronize(None)


class Steps:
    """The log of steps. Only the process that the observer started may open it."""

    def __init__(self) -> None:
        self._steps = ctypes.PyDLL(os.path.join(HERE, "libsteps.so"))
        self._steps.steps_open()

    def done(self) -> None:
        self._steps.step_done()

    def ready(self) -> None:
        self._steps.announce_ready()


def announce(role: str, pid: int) -> None:
    """Say which role a scheduler should find for a process's main thread."""
    os.write(1, f"{role} {pid} {pid}\n".encode())


def burn(ms: float) -> None:
    """Use this much of the thread's CPU time, holding the interpreter lock."""
    goal = time.thread_time() + ms / 1e3
    while (left := goal - time.thread_time()) > 0:
        end = time.monotonic() + left
        while time.monotonic() < end:
            pass
