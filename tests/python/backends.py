"""Tests are written in NumPy. A back end runs an operation on their arrays, as strided and aligned."""

import re

import ml_dtypes
import numpy as np
import xorlane

BF16 = ml_dtypes.bfloat16
FLOATS = [np.float32, np.float16, BF16]


class Host:
    is_gpu = False

    def __init__(self, target):
        self.warp = 64 if target == "gfx942" else 32
        self.has_clusters = target == "sm_90"
        self.plan = None

    def __call__(self, operation, *arguments, **options):
        with xorlane.record_plans() as plans:
            result = self.call(operation, arguments, options)
        # Without its estimate, the text is the same for all the calls that share a kernel.
        self.plan = re.sub(r"(?m)^estimate .*\n", "", plans[-1].explain())
        return result

    def call(self, operation, arguments, options):
        return operation(*arguments, **options)


class Gpu(Host):
    is_gpu = True

    def __init__(self, torch):
        super().__init__("sm_90")
        self.warp = torch.cuda.get_device_properties().warp_size
        self.has_clusters = not torch.version.hip and torch.cuda.get_device_capability() >= (9, 0)
        self.torch = torch

    def call(self, operation, arguments, options):
        """Mirrors each array's whole allocation, and copies it back, so that guard bytes are checked too."""
        mirrors = {}

        def send(x):
            if isinstance(x, type):
                return getattr(self.torch, np.dtype(x).name)
            if not isinstance(x, np.ndarray):
                return tuple(map(send, x)) if isinstance(x, tuple) else x
            owner = x
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            if id(owner) not in mirrors:
                raw = owner.ravel("K").view(np.uint8)
                phase = raw.ctypes.data % 16
                memory = self.torch.empty(
                    (phase + raw.size + 7) // 8 * 8, dtype=self.torch.uint8, device="cuda"
                )
                memory[phase : phase + raw.size] = self.torch.from_numpy(raw)
                mirrors[id(owner)] = raw, memory, phase
            raw, memory, phase = mirrors[id(owner)]
            offset = (x.ctypes.data - raw.ctypes.data + phase) // x.itemsize
            if x.size == 0:
                return self.torch.empty(x.shape, dtype=send(x.dtype.type), device="cuda")
            return memory.view(send(x.dtype.type)).as_strided(
                x.shape, [s // x.itemsize for s in x.strides], offset
            )

        result = operation(*map(send, arguments), **{name: send(value) for name, value in options.items()})
        for raw, memory, phase in mirrors.values():
            raw[:] = memory[phase : phase + raw.size].cpu().numpy()
        return tuple(map(self.fetch, result)) if isinstance(result, tuple) else self.fetch(result)

    def fetch(self, x):
        """NumPy lacks some of the types, so they travel as integers."""
        if x is None:
            return None
        bits = x.view(getattr(self.torch, f"int{8 * x.element_size()}"))
        return bits.cpu().numpy().view(str(x.dtype).removeprefix("torch."))
