"""ATen's pointwise operators and reductions, in the words of `xorlane.row`.

A formula has {0}, {1} and so on in the places of its operands. Inductor has already decomposed the larger
operators, such as `gelu`, `softmax` and `layer_norm`, into these.
"""

from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .nodes import CAST, CONSTANTS, Reduction, arguments_of, is_tensor, name_of, type_name, value_of

HALVES = (torch.float16, torch.bfloat16)
_FLOATS = (*HALVES, torch.float32, torch.float64)
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
TYPES = (*_FLOATS, *_INTEGERS, torch.bool)

SAME = "{0}"
ADD, SUBTRACT, MULTIPLY, DIVIDE = "{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} / {1}"
WHERE, EQUAL = "row.where({0}, {1}, {2})", "{0} == {1}"
ANY, NOT = "row.count({0}) > 0", "{0} == 0"
EXP, LOG, ABS = "row.exp({0})", "row.log({0})", "row.abs({0})"

_SAME_NAMES = "atan ceil cos erf exp exp2 expm1 floor log log1p log2 rsqrt sigmoid sin sqrt tanh trunc"
_OF_FLOATS = {
    **{name: f"row.{name}({{0}})" for name in _SAME_NAMES.split()},
    "round": "row.rint({0})",
    "reciprocal": "1 / {0}",
    "div": DIVIDE,
    "pow": "{0} ** {1}",
    "fma": "row.fma({0}, {1}, {2})",
    "copysign": "row.copysign({0}, {1})",
    "sign": "row.where({0} > 0, 1.0, row.where({0} < 0, -1.0, 0.0))",
}
# xorlane's integers do not wrap at 32 bits or fewer, so these are only for floats and for int64.
_OF_NUMBERS = {"add": ADD, "sub": SUBTRACT, "mul": MULTIPLY, "neg": "-{0}", "abs": ABS}
_CHOICES = {
    "where": WHERE,
    "maximum": "row.maximum({0}, {1})",
    "minimum": "row.minimum({0}, {1})",
    "clamp_min": "row.maximum({0}, {1})",
    "clamp_max": "row.minimum({0}, {1})",
    "relu": "row.maximum({0}, 0)",
}
_COMPARISONS = {
    name: f"{{0}} {symbol} {{1}}"
    for name, symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items()
}
_OF_BITS = {
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "bitwise_not": "~{0}",
}
_CONDITIONS = {
    **_COMPARISONS,
    **_OF_BITS,
    "where": WHERE,
    "mul": "{0} & {1}",
    "add": "{0} | {1}",
    "isnan": "row.isnan({0})",
    "isinf": "row.isinf({0})",
    "logical_not": NOT,
    "logical_and": "({0} != 0) & ({1} != 0)",
    "logical_or": "({0} != 0) | ({1} != 0)",
}
_SHIFTS = {"__rshift__": "{0} >> {1}", "bitwise_right_shift": "{0} >> {1}"}
_BY_RESULT_TYPE = {
    **dict.fromkeys(_FLOATS, _OF_FLOATS | _OF_NUMBERS | _CHOICES),
    **dict.fromkeys(_INTEGERS, _CHOICES),
    torch.int64: _OF_NUMBERS | _CHOICES | _OF_BITS | _SHIFTS,
    torch.bool: _CONDITIONS,
}


class Rounded(NamedTuple):
    """A number that PyTorch converts to a tensor's type before it uses it."""

    number: Any
    dtype: torch.dtype


class Formula(NamedTuple):
    text: str
    operands: tuple[Any, ...]  # Each is a Node, a number, or a Rounded.


def cast_to(dtype: torch.dtype) -> str:
    return f'row.cast({{0}}, "{type_name(dtype)}")'


def _conversion(source: torch.dtype, to: torch.dtype) -> str | None:
    if to is torch.bool:
        return "{0} != 0"
    if source.is_floating_point and to in _FLOATS:
        return SAME  # Like Inductor, a kernel computes in f32 or f64, and rounds a value when it stores it.
    if to in _FLOATS or source in _FLOATS or source is torch.bool:
        return cast_to(to)
    return SAME if to is torch.int64 else None  # A narrower integer wraps, and `row.cast` saturates.


def _wraps(x: Any, tensors: list[torch.Tensor]) -> bool:
    """PyTorch converts a scalar to the type of the tensor beside it, so a uint8 of 255 equals -1."""
    types = {each.dtype for each in tensors if each.dtype is not torch.bool}
    if is_tensor(x):
        return value_of(x).ndim == 0 and len(types) > 1
    limits = [torch.iinfo(dtype) for dtype in types if not dtype.is_floating_point]
    return isinstance(x, int) and any(not each.min <= x <= each.max for each in limits)


def formula_of(node: Node) -> Formula | None:
    """The formula of a pointwise node, or None if the row language has none."""
    name = name_of(node)
    if not name or not is_tensor(node) or (dtype := value_of(node).dtype) not in (*TYPES, *FLOAT8):
        return None
    if name in CONSTANTS:
        number = node.args[-1] if name == "scalar_tensor" else node.args[1]
        is_plain = isinstance(number, (int, float)) and dtype in TYPES
        return Formula(SAME, (Rounded(number, dtype),)) if is_plain else None
    tensors = [value_of(each) for each in node.args if is_tensor(each)]
    readable = (*TYPES, *FLOAT8) if name == CAST and dtype in _FLOATS else TYPES
    if not tensors or any(x.dtype not in readable or x.device != value_of(node).device for x in tensors):
        return None
    if name in (CAST, "clone"):
        text = SAME if name == "clone" else _conversion(tensors[0].dtype, dtype)
        return Formula(text, node.args[:1]) if text else None
    if (text := _BY_RESULT_TYPE.get(dtype, {}).get(name)) is None:
        return None
    given = arguments_of(node)
    alpha = given.pop("alpha", 1)
    operands = tuple(given.values())
    if alpha != 1 or f"{{{len(operands) - 1}}}" not in text:  # Another overload has options of its own.
        return None
    for x in operands:
        is_size = isinstance(x, Node) and isinstance(value_of(x), torch.SymInt) and dtype in _FLOATS
        if not (is_tensor(x) or is_size or isinstance(x, (int, float))):
            return None
    if not dtype.is_floating_point and any(_wraps(x, tensors) for x in operands):
        return None
    if text == MULTIPLY and is_tensor(operands[0]) and value_of(operands[0]).dtype is torch.bool:
        text = text.format(cast_to(torch.int8), "{1}")  # Otherwise `condition * 1` would stay a condition.
    if name in _COMPARISONS and tensors[0].dtype in HALVES:
        operands = tuple(x if isinstance(x, Node) else Rounded(x, tensors[0].dtype) for x in operands)
    return Formula(text, operands)


def verb_of(node: Node, reduction: Reduction) -> str | None:
    """The formula of a reduction along a row, or None if the row language has none."""
    source, result = value_of(reduction.source).dtype, value_of(node).dtype
    if source not in TYPES:
        return None
    if reduction.verb == "any":
        return ANY if result is torch.bool else None
    if reduction.verb in ("sum", "prod", "mean", "var"):
        keeps_kind = result in _FLOATS if source in _FLOATS else result is torch.int64
        if not keeps_kind:
            return None
    elif source is torch.bool:
        return None
    correction = f", correction={reduction.correction}" if reduction.verb == "var" else ""
    return f"row.{reduction.verb}({{0}}{correction})"
