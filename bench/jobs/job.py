"""A job says how to make one operation's inputs, how to compute it, and how to check a result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..case import Case

EXAMPLES = Path(__file__).parents[2] / "examples"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# The largest norm of the error that passes, relative to the norm of the exact result.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1e-2, torch.float8_e4m3fn: 5e-2}

# Takes the input tensors, and the case's options by keyword. Returns a tensor or a tuple of tensors.
Run = Callable[..., Any]
# Says whether a contender's results are right.
Check = Callable[[list[Tensor]], bool]

# Each function turns standard normal noise into another kind of input, along an axis.
OTHER_DATA: dict[str, Callable[[Tensor, int], Tensor]] = {
    "equal": lambda x, axis: torch.ones_like(x),
    "ascending": lambda x, axis: x.sort(axis).values,
    "descending": lambda x, axis: x.sort(axis, descending=True).values,
    "narrow": lambda x, axis: 1 + x.abs() * 1e-5,
    "tied": lambda x, axis: (x * 2).round().relu(),
    "masked": lambda x, axis: x.masked_fill(x < 3, -math.inf),
}


def as_list(results: Any) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def in_float64(tensors: list[Tensor]) -> list[Tensor]:
    return [x.double() if x.is_floating_point() else x for x in tensors]


def widened(x: Tensor) -> Tensor:
    """Converts 16-bit floats to float32, as a formula in a model would, and leaves float64 alone."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def is_close(case: Case, got: Tensor, wanted: Tensor) -> bool:
    tolerance = max(TOLERANCES[got.dtype], TOLERANCES[DTYPES[case.dtype]])
    wanted = wanted.double()
    return got.shape == wanted.shape and bool((got.double() - wanted).norm() <= tolerance * wanted.norm())


def bytes_of(tensors: list[Tensor]) -> int:
    return sum(x.nbytes for x in tensors)


def close_to_formula(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    wanted = as_list(formula(*in_float64(inputs), **case.options))
    return lambda results: all(is_close(case, *pair) for pair in zip(results, wanted, strict=True))


def matrix(case: Case) -> Tensor:
    """A tensor of the case's shape and type. The usual data is normal, with a standard deviation of 3."""
    noise = torch.randn(case.shape)
    return (OTHER_DATA[case.data](noise, case.axis) if case.data else noise * 3).to(DTYPES[case.dtype])


def tensors(matrices: int, vectors: int = 0) -> Callable[[Case], list[Tensor]]:
    """Makes some tensors of the case's shape, followed by some with the length of a row."""
    return lambda case: [
        *(matrix(case) for _ in range(matrices)),
        *(torch.randn(case.shape[-1]).mul(3).to(DTYPES[case.dtype]) for _ in range(vectors)),
    ]


@dataclass(frozen=True)
class Job:
    inputs: Callable[[Case], list[Tensor]]  # Makes them on PyTorch's default device.
    ours: Run | None  # Also takes `schedule`, and must accept Placeholders. None if xorlane has no such call.
    formula: Run  # The same in plain PyTorch.
    checker: Callable[[Run, Case, list[Tensor]], Check] = close_to_formula  # Takes the formula first.
    suits_torch_compile: bool = True  # False where torch.compile would call PyTorch's own kernels.
    read_bytes: Callable[[list[Tensor]], int] = bytes_of  # What any kernel must read of the inputs.
    # The inputs that a backward pass finds gradients for. The last input is then the result's gradient.
    learns: tuple[int, ...] = ()
    flops: Callable[[Case], int] = lambda case: 0  # Of its matrix products.

    def step(self, run: Run) -> Run:
        """What is timed of a contender's call: the call itself, and its backward pass if the job has one."""

        def with_backward(*tensors: Tensor, **options: Any) -> tuple[Tensor, ...]:
            # New leaves, so that autograd's nodes belong to the stream that a graph captures.
            inputs = [x.detach().requires_grad_(i in self.learns) for i, x in enumerate(tensors[:-1])]
            result = run(*inputs, **options)
            return result.detach(), *torch.autograd.grad(
                result, [inputs[i] for i in self.learns], tensors[-1]
            )

        return with_backward if self.learns else run

    def make_inputs(self, case: Case, device: str) -> list[Tensor]:
        with torch.device(device):
            return self.inputs(case)

    def check_for(self, case: Case, inputs: list[Tensor]) -> Check:
        return self.checker(self.step(self.formula), case, inputs)
