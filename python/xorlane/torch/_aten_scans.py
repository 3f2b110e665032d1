"""The kernels that `install` gives ATen's scans. One that returns None leaves the call to PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import xorlane

from .. import row
from .._function import function_of

# Models scan many tiny tensors, such as masks and lengths, on which any kernel takes only a launch's time.
_LEAST_ELEMENTS = 1 << 15


def _scan(function: Any, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    if x.numel() < _LEAST_ELEMENTS:
        return None
    return function_of(function).native.run((x, dim), {"dtype": dtype}).contiguous()


def _total(function: Any, x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Any:
    """PyTorch converts to `dtype` first, so we take only a conversion that loses nothing.

    PyTorch gives one flat row to CUB, which is near the memory floor already, but is not deterministic.
    """
    is_widened = dtype is None or (
        dtype.is_floating_point == x.is_floating_point()
        and torch.promote_types(x.dtype, dtype) == dtype
        and not dtype.is_complex
    )
    is_for_cub = x.numel() == max(x.shape, default=1) and not torch.are_deterministic_algorithms_enabled()
    return _scan(function, x, dim, dtype) if is_widened and not is_for_cub else None


@xorlane.row_operation
def _running_extreme(x: row.Value, largest: bool = True) -> tuple[row.Value, row.Value]:
    """As in PyTorch, the index is that of the latest element that equals the extreme."""
    extreme = (row.cummax if largest else row.cummin)(x)
    return extreme, row.cummax(row.where((x == extreme) | row.isnan(x), row.col, 0))


def _extreme(largest: bool, x: Tensor, dim: int) -> Any:
    if x.numel() < _LEAST_ELEMENTS:
        return None
    out = x.new_empty(x.shape), x.new_empty(x.shape, dtype=torch.int64)
    return function_of(_running_extreme).native.run((x, largest), {"axis": dim, "out": out})


KERNELS: dict[str, Callable[..., Any]] = {
    "cumsum": partial(_total, xorlane.cumsum),
    "cumprod": partial(_total, xorlane.cumprod),
    "_logcumsumexp": partial(_scan, xorlane.logcumsumexp),
    "cummax": partial(_extreme, True),
    "cummin": partial(_extreme, False),
}
