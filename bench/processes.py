"""The processes in which the benchmark compiles and measures."""

import multiprocessing
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext, SpawnContext
from multiprocessing.process import BaseProcess
from typing import TypeVar

from .results import describe

T = TypeVar("T")


def _fork_server(*modules: str) -> ForkServerContext:
    """Its processes fork from a server that has imported `modules`, so they start at once."""
    # The server must not initialise CUDA, or its children could not use the GPU.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    # Otherwise torch.compile would start a pool of its own in each process.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(list(modules))
    return context


def _ignore_warnings() -> None:
    warnings.simplefilter("ignore")  # They are the peers' deprecation and tuning notices.


def process_pool(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, _fork_server("torch", "torch._dynamo"), initializer=_ignore_warnings)


class WorkerError(Exception):
    """A call in a Worker raised an exception, crashed or ran out of time."""


def _serve(connection: Connection) -> None:
    _ignore_warnings()
    while True:
        try:
            function = connection.recv()
        except EOFError:
            return
        try:
            connection.send((function(), ""))
        except Exception as error:
            connection.send((None, describe(error)))


class Worker:
    """One process that takes calls. A crash, a hang or a CUDA fault in it costs only the current call.

    The process starts with the first call, and again after `close`. It has `modules` imported already.
    """

    def __init__(self, *modules: str) -> None:
        self._context: ForkServerContext | SpawnContext = (
            _fork_server(*modules) if modules else multiprocessing.get_context("spawn")
        )
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, function: Callable[[], T], seconds: float | None = None) -> T:
        if self._running is None:
            ours, theirs = self._context.Pipe()
            started = self._context.Process(target=_serve, args=(theirs,))
            started.start()
            theirs.close()
            self._running = started, ours
        process, connection = self._running
        try:
            connection.send(function)
            if not connection.poll(seconds):
                self.close()
                raise WorkerError(f"it was stopped after {seconds:.0f} s")
            result: T
            result, error = connection.recv()
        except (EOFError, ConnectionError):
            self.close()
            raise WorkerError(f"its process ended with status {process.exitcode}") from None
        if error:
            raise WorkerError(error)
        return result

    def close(self) -> None:
        """Also ends a call that another thread is waiting for."""
        running, self._running = self._running, None
        if running is not None:
            running[0].kill()
            running[0].join()
