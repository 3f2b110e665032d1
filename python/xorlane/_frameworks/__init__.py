"""Adapters for the frameworks that arrays come from. We never import a framework ourselves."""

import contextvars
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _core
from .._contexts import context_for
from .._core import ArgumentError, UnavailableError, View
from .._products.rows import Products
from .._types import SHORT_TYPE_NAMES, TYPE_NAMES, DType, Placeholder, code_of, name_of, size_of
from .integrations import dispatch_to

SEEDS = 2**63 - 1
# DLPack's flags.
_READ_ONLY, _IS_COPIED = 1, 2
# A new array of any framework starts at a multiple of this many bytes, and no kernel asks for more.
_ALIGNMENT = 16

Dims = tuple[int, ...]
# An allocator takes a shape, its packed strides and an element type, and returns a new array.
Allocator = Callable[[Dims, Dims, DType], Any]


class Framework:
    """The adapter for any array that has DLPack, and the base class of the other adapters.

    python/arrays.cpp reads these attributes once for each type of array.
    """

    has_memory = True
    # A foreign framework's streams and allocator are unknown to us. So a call waits for the GPU, and we
    # allocate its results and hand them over through `adopt`.
    is_foreign = True
    # DLPack's table of C functions, if the framework has one. The native call then uses the table in place of
    # `view`, and finds the framework's element types in `dtypes` by their codes.
    exchange: object = None
    dtypes: tuple[DType, ...] = ()
    # These detect a tracer or a transform. While there is none, each probe returns a false value, and each
    # flag, a (namespace, variable, value), has that value.
    probes: tuple[Callable[[], object], ...] = ()
    flags: tuple[tuple[dict[str, Any], str, object], ...] = ()
    # Returns whether autograd is recording. It is None for every framework but PyTorch.
    is_recording: Callable[[], bool] | None = None
    # The name in integrations.py of the dispatcher that takes the calls which the framework must see.
    integration = ""

    def intercepts(self, array_type: type) -> bool:
        return False

    def dispatch(self, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        """Hands the framework a call that it must see, such as one that it is tracing."""
        return dispatch_to(self.integration, function, arguments, options)

    def type_names(self) -> tuple[str, ...]:
        return TYPE_NAMES

    def view(self, x: Any) -> View:
        view = View.through_dlpack(x, self.type_names())
        if view.gpu is not None:  # DLPack made the array ready for the default stream, which may not be ours.
            context_for(view.gpu, view.is_rocm).synchronize()
        return view

    def objection_to_writing(self, x: Any) -> str | None:
        """Why a foreign array cannot be an `out`, if it cannot."""
        try:
            flags = _core.dlpack_flags(x.__dlpack__(max_version=(1, 0)))
        except TypeError:  # The array's `__dlpack__` is too old to know `max_version`.
            flags = None
        kind = type(x).__name__
        if flags is not None:
            return (
                f"the {kind} does not lend its memory for writing"
                if flags & (_READ_ONLY | _IS_COPIED)
                else None
            )
        # Before version 1.0, DLPack hands out an immutable array's memory just like any other.
        if hasattr(x, "__setitem__"):
            return None
        return f"the {kind} takes no assignment, and its DLPack is too old to say that it may be written"

    def check_memory(self, x: Any) -> None:
        pass

    def stream(self, gpu: int) -> int:
        return 0

    def dtype(self, given: DType) -> DType:
        return TYPE_NAMES[code_of(given)]

    def allocator(self, gpu: int | None) -> Allocator:
        return lambda shape, strides, dtype: _core.empty_array(gpu, shape, code_of(dtype))

    def empty_like(self, x: Any, dtype: DType) -> Any:
        """Returns a new array whose dims have the same order in memory, where the framework allows it."""
        view = self.view(x)
        return self.allocator(view.gpu)(view.shape, (), dtype)

    def adopt(self, beside: Any, result: Any) -> Any:
        return (
            beside.__array_namespace__().from_dlpack(result)
            if hasattr(beside, "__array_namespace__")
            else result
        )

    def mark_written(self, x: Any) -> None:
        pass

    def fresh_seed(self, beside: Any) -> Any:
        """Draws a seed from the framework's generator, as a 0-d array on the device of `beside`."""
        raise ArgumentError(
            f"there is no generator that goes with a {type(beside).__name__}, so give a `seed`"
        )


class NumPy(Framework):
    is_foreign = False

    def __init__(self, module: Any) -> None:
        self._module = module

    def view(self, x: Any) -> View:
        if not x.flags.aligned:
            raise ArgumentError("the array is not aligned to its elements; copy it")
        if hasattr(x, "mask"):
            raise ArgumentError("a masked array's mask would be ignored; pass x.filled(value)")
        return self._view(x, x.ctypes.data, None, x.flags.writeable)

    def _view(self, x: Any, address: int, gpu: int | None, is_writable: bool) -> View:
        """Avoids DLPack, where NumPy has no bfloat16 and CuPy gets negative strides wrong."""
        strides = [stride // x.itemsize for stride in x.strides]
        return View(address, self._code_of(x.dtype), x.shape, strides, gpu, x.dtype, is_writable)

    @staticmethod
    @functools.cache
    def _code_of(dtype: Any) -> int:
        if dtype.name not in TYPE_NAMES or not dtype.isnative:
            raise ArgumentError(f"arrays of {dtype} are not supported; use astype")
        return code_of(dtype.name)

    def dtype(self, given: DType) -> DType:
        if isinstance(given, str) and given not in ("i8", "u8"):  # To NumPy, these two names mean 8 bytes.
            given = SHORT_TYPE_NAMES.get(given, given)
        try:
            dtype = self._module.dtype(given)
        except TypeError:
            advice = "; import ml_dtypes for it" if name_of(given).startswith(("bfloat", "float8")) else ""
            raise ArgumentError(f"{given!r} is not one of NumPy's types{advice}") from None
        self._code_of(dtype)
        return dtype

    def allocator(self, gpu: int | None) -> Allocator:
        return lambda shape, strides, dtype: self._module.empty(shape, dtype)

    def empty_like(self, x: Any, dtype: DType) -> Any:
        return self._module.empty_like(x, dtype, subok=False)

    def fresh_seed(self, beside: Any) -> Any:
        return self._module.random.randint(0, SEEDS, 1, "int64").reshape(())


class CuPy(NumPy):
    def view(self, x: Any) -> View:
        return self._view(x, x.data.ptr, x.device.id, True)

    def stream(self, gpu: int) -> int:
        return int(self._module.cuda.get_current_stream(gpu).ptr)

    def allocator(self, gpu: int | None) -> Allocator:
        def allocate(shape: Dims, strides: Dims, dtype: DType) -> Any:
            with self._module.cuda.Device(gpu):
                return self._module.empty(shape, dtype)

        return allocate

    def empty_like(self, x: Any, dtype: DType) -> Any:
        with x.device:
            return self._module.empty_like(x, dtype)

    def fresh_seed(self, beside: Any) -> Any:
        with beside.device:
            return super().fresh_seed(beside)


class PyTorch(Framework):
    """Uses private functions of PyTorch, because the public ones that return the stream and allocate a tensor
    would each take as long as a launch.
    """

    is_foreign = False
    integration = "torch"

    def __init__(self, torch: Any) -> None:
        if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 4):
            raise UnavailableError(f"xorlane needs PyTorch 2.4 or later, and this is {torch.__version__}")
        self._torch = torch
        self.exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)  # From PyTorch 2.10 on.
        # PyTorch has float8_e8m0fnu from 2.7 on. Before that, its name keeps its place.
        self.dtypes = tuple(getattr(torch, name, name) for name in TYPE_NAMES)
        self._floats8 = {dtype for dtype in self.dtypes if "float8" in name_of(dtype)}
        self.is_recording = torch.is_grad_enabled
        self.probes = (
            torch._C._len_torch_dispatch_stack,
            torch._C._are_functorch_transforms_active,
            torch._C._is_tracing,
        )
        self.flags = (
            (vars(torch.utils._python_dispatch), "_is_in_torch_dispatch_mode", False),
            (vars(torch.autograd.forward_ad), "_current_level", -1),
        )
        # Raising an `out`'s version tells a backward pass that saved the tensor that it has changed.
        self.mark_written = torch.autograd.graph.increment_version  # type: ignore[method-assign]
        self.stream = getattr(torch._C, "_cuda_getCurrentRawStream", self.stream)  # type: ignore[method-assign]

    def intercepts(self, array_type: type) -> bool:
        return array_type not in (self._torch.Tensor, self._torch.nn.Parameter)

    def check_memory(self, x: Any) -> None:
        with self._torch._C.DisableTorchFunction():
            last = x.storage_offset() + sum(
                (n - 1) * stride for n, stride in zip(x.shape, x.stride(), strict=True)
            )
            if x.numel() and (storage := x.untyped_storage()).nbytes() < (last + 1) * x.element_size():
                raise ArgumentError(
                    f"its storage has only {storage.nbytes()} bytes; was that freed or resized?"
                )

    def view(self, x: Any) -> View:
        self.check_memory(x)
        if x.dtype in self._floats8 and (x.is_cuda or x.is_cpu):  # DLPack takes them from PyTorch 2.10 on.
            gpu = x.device.index if x.is_cuda else None
            return View(x.data_ptr(), code_of(x.dtype), x.shape, x.stride(), gpu, x.dtype)
        return View.through_dlpack(self._torch.utils.dlpack.to_dlpack(x), self.dtypes)

    def dtype(self, given: DType) -> DType:
        dtype = getattr(self._torch, name_of(given), None) if isinstance(given, str) else given
        if not isinstance(dtype, self._torch.dtype):
            raise ArgumentError(f"{given!r} is not one of PyTorch's types")
        code_of(dtype)
        return dtype

    def allocator(self, gpu: int | None) -> Allocator:
        torch = self._torch
        on_cpu: Allocator = torch._C._dynamo.guards._empty_strided_cpu
        on_current_gpu: Allocator = torch._C._dynamo.guards._empty_strided_cuda
        if gpu is None or torch.cuda.device_count() == 1:
            return on_cpu if gpu is None else on_current_gpu

        def on_gpu(shape: Dims, strides: Dims, dtype: DType) -> Any:
            if torch._C._cuda_getDevice() == gpu:
                return on_current_gpu(shape, strides, dtype)
            return torch.empty(shape, dtype=dtype, device=gpu)

        return on_gpu

    def empty_like(self, x: Any, dtype: DType) -> Any:
        return self._torch.empty_like(x, dtype=dtype)

    def fresh_seed(self, beside: Any) -> Any:
        return self._torch.randint(SEEDS, (), device=beside.device)


class _NarrowTypeName(str):
    """A type's name while JAX has only 32 bits. A call with such types gets a Variant of its own."""


_NARROW_TYPE_NAMES = tuple(map(_NarrowTypeName, TYPE_NAMES))


def _narrowed(dtype: DType) -> DType:
    return TYPE_NAMES[code_of(dtype)].replace("64", "32")


class Jax(Framework):
    """An array that is not being traced goes through DLPack, unless the call is one of `xorlane.jax`'s."""

    goes_through_xla = contextvars.ContextVar("goes_through_xla", default=False)
    probes = (goes_through_xla.get,)
    integration = "jax"

    def __init__(self, jax: Any) -> None:
        self._jax = jax

    def type_names(self) -> tuple[str, ...]:
        return TYPE_NAMES if self._jax.config.jax_enable_x64 else _NARROW_TYPE_NAMES

    def dtype(self, given: DType) -> DType:
        return super().dtype(given) if self._jax.config.jax_enable_x64 else _narrowed(given)

    def intercepts(self, array_type: type) -> bool:
        """A tracer must go through XLA, and so must a PRNG key, which has no DLPack."""
        return issubclass(array_type, self._jax.core.Tracer) or not hasattr(array_type, "__dlpack__")

    def objection_to_writing(self, x: Any) -> str | None:
        return "JAX's arrays are immutable; leave `out` out, and use the result"


class Placeholders(Framework):
    has_memory = False
    is_foreign = False

    def view(self, x: Placeholder) -> View:
        address = int(x.offset) * size_of(x.dtype) % _ALIGNMENT
        strides = () if x.strides is None else tuple(x.strides)
        return View(address, code_of(x.dtype), tuple(x.shape), strides, x.gpu, x.dtype)

    def dtype(self, given: DType) -> DType:
        code_of(given)
        return given

    def allocator(self, gpu: int | None) -> Allocator:
        return lambda shape, strides, dtype: Placeholder(shape, dtype, gpu)

    def empty_like(self, x: Placeholder, dtype: DType) -> Placeholder:
        """Returns a dense Placeholder with the dim order of `x`. As in PyTorch, a broadcast dim keeps its
        position.
        """
        own = self.view(x).strides
        by_stride = iter(sorted((dim for dim in range(x.ndim) if own[dim]), key=lambda dim: -abs(own[dim])))
        order = [next(by_stride) if own[dim] else dim for dim in range(x.ndim)]
        strides, step = [0] * x.ndim, 1
        for dim in reversed(order):
            strides[dim], step = step, step * max(x.shape[dim], 1)
        return Placeholder(x.shape, dtype, x.gpu, tuple(strides))

    def fresh_seed(self, beside: Placeholder) -> Placeholder:
        return Placeholder((), "int64", beside.gpu)


class OfProducts(Framework):
    """Hands a call on `products(...)` to the function's twin, whose arrays have a framework of their own."""

    def intercepts(self, array_type: type) -> bool:
        return True

    def dispatch(self, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        twin, arguments, options = function.unpacked(arguments, options)
        return twin.native.call(arguments, options)


def placeholder_for(new: View) -> Placeholder:
    """Returns a Placeholder for a result that no kernel will write."""
    return Placeholder(new.shape, new.dtype, new.gpu, new.strides)


class NarrowPlaceholder(Placeholder):
    """A Placeholder whose results have at most 32 bits, as JAX's arrays do without jax_enable_x64."""


class NarrowPlaceholders(Placeholders):
    def dtype(self, given: DType) -> DType:
        return _narrowed(given)


@functools.cache
def _adapter(kind: type[Framework], *module: Any) -> Framework:
    return kind(*module)


def framework_of(array_type: type) -> Framework | None:
    """Returns the adapter for a type of array, or None if the type is not an array's."""
    for kind, name, base in (
        (NumPy, "numpy", "ndarray"),
        (PyTorch, "torch", "Tensor"),
        (CuPy, "cupy", "ndarray"),
    ):
        if issubclass(array_type, getattr(sys.modules.get(name), base, ())):
            return _adapter(kind, sys.modules[name])
    # PyTorch also takes objects such as the proxies of torch.fx. A row operation's traced values have
    # `__torch_function__` only to raise a helpful error.
    if hasattr(array_type, "__torch_function__") and not hasattr(array_type, "advice"):
        return _adapter(PyTorch, sys.modules["torch"])
    if array_type is Products:
        return _adapter(OfProducts)
    if issubclass(array_type, Placeholder):
        return _adapter(NarrowPlaceholders if array_type is NarrowPlaceholder else Placeholders)
    if (jax := sys.modules.get("jax")) and issubclass(array_type, (jax.Array, jax.core.Tracer)):
        return _adapter(Jax, jax)
    return _adapter(Framework) if hasattr(array_type, "__dlpack__") else None
