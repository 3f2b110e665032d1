"""Makes a call's tensors, with values such as users have, and counts the bytes that the call needs."""

import math
from typing import Any

import torch
from torch import Tensor
from xorlane._types import size_of

from ..draws import BY_SLOT, RAGGED
from .calls import SETTINGS, Array, Call

Tensors = dict[str, Tensor]

# A call reads these only as far as each row's length or causal edge.
_READ_IN_PART = (
    "x",
    "y",
    "logits",
    "grad",
    "mask",
    "allowed",
    "seen",
    "counts",
    "draft_probs",
    "draft_logits",
)
# A call reads one element of these for each index that it returns.
_LOOKED_UP = ("payload", "page_table")


def aligned(call: Call, name: str, x: Tensor) -> Tensor:
    """A view of the array `name` that broadcasts to the first array."""
    dims = call.dims.get(name, [0])  # Only `by_request` adds an array, which is by sequence.
    return x[tuple(slice(None) if dim in dims else None for dim in range(len(call.shape)))]


def by_request(call: Call, tensors: Tensors) -> Tensors:
    """Gathers the rows of the tables by slot, and pads ragged steps, so that each array follows the first."""
    gathered = {name: x for name, x in tensors.items() if name not in ("slots", "segments")}
    if (slots := tensors.get("slots")) is not None:
        gathered |= {name: x[slots] for name, x in tensors.items() if name in BY_SLOT and len(x) > 1}
    if (segments := tensors.get("segments")) is not None:
        rows = segments[:-1, None] + torch.arange(call.shape[1], device=segments.device)
        rows = rows.minimum(segments[1:, None] - 1)
        gathered |= {name: tensors[name][rows] for name in RAGGED if name in tensors}
        drafts = segments.diff() - 1
        gathered["draft_counts"] = drafts.minimum(tensors.get("draft_counts", drafts))
    return gathered


def _model_logits(call: Call) -> Tensor:
    """Logits that fall off by a power law, as a language model's do. Top-p keeps from one to thousands."""
    by_row = [1 if dim in call.axes else extent for dim, extent in enumerate(call.shape)]
    slopes = 1 + 0.3 * 12 ** torch.rand(by_row)
    return torch.rand(call.shape).mul_(call.cols).log1p_().mul_(-slopes).add_(20)


def _lead_values(call: Call, array: Array) -> Tensor:
    if call.name == "group_by_expert":
        return torch.randint(call.argument("count"), array.shape)
    if array.dtype == "bool":
        return torch.rand(array.shape) < 0.5
    if not (dtype := getattr(torch, array.dtype)).is_floating_point:
        return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, array.shape, dtype=dtype)
    if call.family in ("sampling", "losses") or call.name == "topk_logprobs":
        return _model_logits(call)
    noise = torch.randn(array.shape, dtype=torch.promote_types(dtype, torch.float32))
    if call.name.endswith("softmax_backward"):
        logs = noise.sub_(math.log(call.cols) + 0.5)  # Their exponentials add up to about 1.
        return logs if call.name.startswith("log") else logs.exp_()
    return noise.div_(math.sqrt(call.cols)).exp_() if call.name.endswith("prod") else noise.mul_(3)


def _other_values(call: Call, name: str, array: Array, lead: Tensor) -> Tensor:
    shape, cols = array.shape, call.cols
    shortest = (cols + 1) // 2
    window = cols - cols // 4 if "starts" in call.options else cols
    ranges = {
        "lengths": (shortest, window + 1),
        "starts": (0, cols // 4 + 1),
        "offsets": (0, cols // 4 + 1),
        "draft_counts": (1, call.shape[max(len(call.shape) - 2, 0)]),
        "allowed": (-(2**31), 2**31),
        "seed": (0, 2**31),
    }
    if name in ranges:
        return torch.randint(*ranges[name], shape)
    if name in SETTINGS:
        return torch.tensor(SETTINGS[name])[torch.randint(len(SETTINGS[name]), shape)]
    if name == "slots":
        return torch.randperm(call.slot_count)[: shape[0]]
    if name == "segments":
        return torch.tensor(call.offsets)
    if name in ("counts", "seen", "padding"):
        return torch.rand(shape) < 0.01
    if name == "table_rows":
        return torch.randint(call.arrays["page_table"].shape[0], shape)
    if name == "index":
        return torch.randperm(math.prod(shape)).view(shape)
    if name == "draft_tokens":
        return lead[..., :-1, :].argmax(-1).where(torch.rand(shape) < 0.8, torch.randint(cols, shape))
    if name in ("draft_probs", "draft_logits"):
        logits = torch.randn(shape).mul_(0.3).add_(lead[..., :-1, :])
        return logits.softmax(-1) if name == "draft_probs" else logits
    if name == "mask":
        is_kept = torch.rand(shape) < 0.9
        return is_kept if array.dtype == "bool" else is_kept.float().log_()
    if "int" in array.dtype:
        return torch.randint(shortest if "lengths" in call.options else cols, shape)
    if name.startswith("weight"):
        return torch.rand(shape) + 0.5
    return torch.randn(shape) / 10 if name == "bias" else torch.randn(shape)


def _laid_out(array: Array, values: Tensor) -> Tensor:
    memory = torch.empty(array.offset + array.span, dtype=getattr(torch, array.dtype))
    return memory.as_strided(array.shape, array.strides, array.offset).copy_(values)


def make_tensors(call: Call, count: int, device: str) -> list[Tensors]:
    """Makes `count` sets of the call's arrays, which hold the same values in different memory."""
    lead_name = call.function.parameters[call.function.lead].name
    with torch.device(device):
        values = {lead_name: _lead_values(call, call.lead)}
        for name, array in call.arrays.items():
            if name != lead_name:
                values[name] = _other_values(call, name, array, values[lead_name])
        if "segments" in values:
            values[lead_name] = values[lead_name][torch.tensor(call.is_step)]
        return [{name: _laid_out(x, values[name]) for name, x in call.arrays.items()} for _ in range(count)]


def _visible_share(call: Call, tensors: Tensors) -> float:
    """The share of the first array that lies within its rows' lengths, windows and causal edges."""
    limits: list[Any] = []
    if "lengths" in tensors:
        limits.append(aligned(call, "lengths", tensors["lengths"]))
    if "starts" in tensors:
        limits.append(call.cols - aligned(call, "starts", tensors["starts"]))
    if call.argument("causal"):
        queries, device = call.shape[call.axes[0] - 1], next(iter(tensors.values())).device
        edges = torch.arange(call.cols - queries + 1, call.cols + 1, device=device)
        limits.append(edges.view(-1, *[1] * (len(call.shape) - call.axes[0])))
    if not limits:
        return 1
    return float(torch.stack(torch.broadcast_tensors(*limits)).amin(0).double().mean()) / call.cols


def read_bytes(call: Call, tensors: Tensors) -> int:
    """The bytes that any kernel for the call must read."""
    share, total = _visible_share(call, tensors), 0.0
    for name, array in call.arrays.items():
        if name in _LOOKED_UP:
            indices = math.prod(call.shape) // call.cols * call.argument("k")
            total += min(array.bytes, indices * size_of(array.dtype))
        else:
            is_table = "slots" in call.options and name in BY_SLOT and array.shape[0] > 1
            rows = call.arrays["slots"].shape[0] / call.slot_count if is_table else 1
            total += array.bytes * rows * (share if name in _READ_IN_PART else 1)
    return math.ceil(total)
