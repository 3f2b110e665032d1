"""What differs between NumPy, PyTorch and CuPy. None is imported unless the caller has imported it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._core import ArgumentError, View, view_at

Array = Any
DType = Any

# In the order of C++'s DType.
_TYPE_NAMES = "float32 float16 bfloat16 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
_TYPE_CODES = {name: code for code, name in enumerate(_TYPE_NAMES.split())}
SHORT_TYPE_NAMES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "f64": "float64"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


@dataclass(frozen=True)
class Placeholder:
    """Stands in a `warm_up` for a packed array, on a GPU or else the CPU.

    `dtype` is a framework's, or a name such as "bfloat16" or "bf16". Give PyTorch's for a sum or a product of
    its unsigned integers, whose result it makes signed.
    """

    shape: Sequence[int]
    dtype: DType
    gpu: int | None = None

    def __post_init__(self) -> None:
        name: Any = getattr(self.dtype, "__name__", self.dtype)  # NumPy's types are classes.
        object.__setattr__(self, "dtype", SHORT_TYPE_NAMES.get(name, name))

    @property
    def ndim(self) -> int:
        return len(self.shape)


class NumPy:
    module_name = "numpy"
    class_name = "ndarray"
    can_be_read_only = True

    def __init__(self) -> None:
        self.module = sys.modules[self.module_name]

    def gpu_of(self, x: Array) -> int | None:
        return None

    def stream(self, gpu: int) -> int:
        return 0

    def dtype(self, given: DType) -> DType:
        return self.module.dtype(given)

    def mark_written(self, x: Array) -> None:
        pass

    def reciprocal(self, x: Array) -> Array:
        """In 32 bits at least."""
        return 1 / (x.astype("float32") if x.itemsize < 4 else x)

    def empty(self, beside: Array, shape: Sequence[int], dtype: DType) -> Array:
        return self.module.empty(shape, dtype)

    def empty_like(self, x: Array, dtype: DType) -> Array:
        return self.module.empty_like(x, dtype, subok=False)

    def view(self, x: Array) -> View:
        if x.dtype.name == "bfloat16":  # NumPy cannot export the type of ml_dtypes.
            return View(x.view("uint16"), is_bfloat16=True)
        if x.dtype.kind not in "biuf" or x.itemsize > 8 or not (x.dtype.isnative and x.flags.aligned):
            raise ArgumentError(f"arrays of {x.dtype} are not supported, nor are unaligned ones; use astype")
        return View(x)


class CuPy(NumPy):
    module_name = "cupy"
    can_be_read_only = False

    def gpu_of(self, x: Array) -> int | None:
        return int(x.device.id)

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.get_current_stream(gpu).ptr)

    def empty(self, beside: Array, shape: Sequence[int], dtype: DType) -> Array:
        with beside.device:
            return self.module.empty(shape, dtype)

    def empty_like(self, x: Array, dtype: DType) -> Array:
        with x.device:
            return self.module.empty_like(x, dtype)

    def view(self, x: Array) -> View:
        return View(x.__dlpack__(stream=-1))  # No synchronisation: we launch on CuPy's own stream.


class PyTorch(NumPy):
    module_name = "torch"
    class_name = "Tensor"
    can_be_read_only = False

    def __init__(self) -> None:
        super().__init__()
        self._forward = self.module.autograd.forward_ad
        self._codes = {getattr(self.module, name, None): code for name, code in _TYPE_CODES.items()}

    def gpu_of(self, x: Array) -> int | None:
        if x.is_cuda:
            return x.get_device()  # type: ignore[no-any-return]
        if not x.is_cpu:
            raise ArgumentError(f"tensors on {x.device} are not supported; use a CUDA or a CPU tensor")
        return None

    def stream(self, gpu: int) -> int:
        # The public current_stream() takes as long as a launch.
        return int(self.module._C._cuda_getCurrentRawStream(gpu))

    def dtype(self, given: DType) -> DType:
        dtype = getattr(self.module, given, None) if isinstance(given, str) else given
        if not isinstance(dtype, self.module.dtype):
            raise ArgumentError(f"{given!r} is not one of PyTorch's types")
        return dtype

    def mark_written(self, x: Array) -> None:
        """A backward pass that saved `x` then knows that it has changed."""
        self.module.autograd.graph.increment_version(x)

    def reciprocal(self, x: Array) -> Array:
        return (x.float() if x.element_size() < 4 else x).reciprocal()

    def empty(self, beside: Array, shape: Sequence[int], dtype: DType) -> Array:
        return beside.new_empty(shape, dtype=self.dtype(dtype))

    def empty_like(self, x: Array, dtype: DType) -> Array:
        if dtype is x.dtype:
            return self.module.empty_like(x)
        return self.module.empty_like(x, dtype=self.dtype(dtype))

    def view(self, x: Array) -> View:
        if x.requires_grad and self.module.is_grad_enabled():
            raise ArgumentError(
                "this call would not record a gradient; detach the tensor, or use torch.no_grad()"
            )
        if self._forward._current_level >= 0 and self._forward.unpack_dual(x).tangent is not None:
            raise ArgumentError("this call would drop a forward-mode gradient; detach the tensor")
        if (code := self._codes.get(x.dtype)) is None or x.is_neg():
            raise ArgumentError(f"tensors of {x.dtype} are not supported, nor are lazily negated ones")
        return view_at(x.data_ptr(), code, x.shape, x.stride())


class Placeholders(NumPy):
    module_name = __name__
    class_name = "Placeholder"
    can_be_read_only = False

    def gpu_of(self, x: Array) -> int | None:
        return x.gpu  # type: ignore[no-any-return]

    def dtype(self, given: DType) -> DType:
        return given

    def reciprocal(self, x: Array) -> Array:
        return x if str(x.dtype).endswith("float64") else self.empty_like(x, "float32")

    def empty(self, beside: Array, shape: Sequence[int], dtype: DType) -> Array:
        return Placeholder(shape, dtype, beside.gpu)

    def empty_like(self, x: Array, dtype: DType) -> Array:
        return self.empty(x, x.shape, dtype)

    def view(self, x: Array) -> View:
        if (code := _TYPE_CODES.get(str(x.dtype).removeprefix("torch."))) is None:
            raise ArgumentError(f"the type is {x.dtype!r}, but must be one of {_TYPE_NAMES}")
        return view_at(0, code, tuple(x.shape), ())


_known: dict[type, NumPy] = {}


def framework_of(x: Array) -> NumPy:
    if type(x) not in _known:
        for framework in (NumPy, PyTorch, CuPy, Placeholders):
            if isinstance(x, getattr(sys.modules.get(framework.module_name), framework.class_name, ())):
                _known[type(x)] = framework()
                break
        else:
            raise TypeError(f"expected a NumPy, PyTorch or CuPy array, not {type(x).__name__}")
    return _known[type(x)]
