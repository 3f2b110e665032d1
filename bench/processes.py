"""The processes in which the benchmark compiles and measures."""

import multiprocessing
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")


def process_pool(count: int) -> ProcessPoolExecutor:
    """The processes fork from a server that has imported PyTorch, so they start at once."""
    # The server must not initialise CUDA, or its children could not use the GPU.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    # Otherwise torch.compile would start a pool of its own in each process.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo"])
    # The warnings are the peers' deprecation and tuning notices.
    return ProcessPoolExecutor(count, context, initializer=warnings.simplefilter, initargs=("ignore",))


class Worker:
    """One process that measures. A crash or a CUDA fault in it costs only the case that it was running."""

    def __init__(self) -> None:
        self._pool = process_pool(1)

    def call(self, function: Callable[[], T]) -> T:
        return self._pool.submit(function).result()

    def restart_if_broken(self) -> None:
        try:
            self.call(torch.cuda.synchronize)
        except RuntimeError:
            self.close()
            self._pool = process_pool(1)

    def close(self) -> None:
        self._pool.shutdown()
