"""The kernel that `install` gives ATen's `segment_reduce`. It returns None to leave the call to PyTorch."""

from typing import Any

import torch
from torch import Tensor

import xorlane

from .._function import function_of

_REDUCTIONS = {name: getattr(xorlane, name) for name in ("sum", "mean", "prod", "max", "min")}


def segment_reduce(
    x: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Any = None,
) -> Any:
    given = lengths if offsets is None else offsets
    is_plain = axis == 0 and indices is None and initial is None and x.is_floating_point()
    if not is_plain or reduce not in _REDUCTIONS or given is None or given.ndim != 1 or given.numel() < 2:
        return None
    if offsets is None:
        offsets = torch.nn.functional.pad(given.cumsum(0), (1, 0))
        # PyTorch waits for this check too, and has the message for lengths that fail it.
        if given.dtype not in (torch.int32, torch.int64) or not (
            unsafe or (given.min() >= 0) & (offsets[-1] == len(x))
        ):
            return None
    return function_of(_REDUCTIONS[reduce]).native.run((x, 0), {"segments": offsets}).contiguous()
