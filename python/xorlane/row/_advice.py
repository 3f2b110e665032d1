"""Error messages that say what a row operation uses in place of a NumPy, PyTorch or JAX function."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

IN_GENERAL = "use the functions of xorlane.row, such as row.sqrt(x), row.sum(x) and row.cast(x, dtype)"

# Each key is what to write. Its value lists the names that other libraries have for that.
_EQUIVALENTS = {
    "row.cols": "shape size numel",
    "row.cast(x, dtype)": "astype to type float double half bfloat16 int long",
    "row.abs(x)": "absolute fabs",
    "row.atan(x)": "arctan",
    "row.rint(x)": "round around",
    "row.max(x)": "amax",
    "row.min(x)": "amin",
    "row.clamp(x, low, high)": "clip",
    "row.maximum(a, b)": "clamp_min fmax",
    "row.minimum(a, b)": "clamp_max fmin",
    "row.maximum(x, 0)": "relu",
    "x * row.sigmoid(x)": "silu",
    "x * (1 + row.erf(x * 0.5**0.5)) / 2": "gelu",
    "row.sqrt(row.var(x))": "std",
    "row.sqrt(row.sum(x * x))": "norm vector_norm",
    "row.sum(a * b)": "dot matmul",
    "row.count(test)": "count_nonzero",
    "row.count(test) > 0": "any",
    "row.count(test) == row.cols": "all",
    "row.at(x, index)": "take_along_axis",
    "row.where(test, value, x)": "masked_fill",
    "row.random(seed)": "rand rand_like uniform",
    "row.gather(table, index)": "embedding index_select take",
    "row.bitcast(x, dtype)": "view",
    "row.scan(x, identity, combine)": "associative_scan accumulate",
    "x * x": "square",
    "a ** b": "pow power",
    "1 / x": "reciprocal",
    "-x": "neg negative",
    "a & b": "logical_and",
    "a | b": "logical_or",
    "~test": "logical_not",
}
_INSTEAD = {name: written for written, names in _EQUIVALENTS.items() for name in names.split()}


def in_place_of(name: str) -> str:
    row = sys.modules["xorlane.row"]
    name = name.removeprefix("linalg_").removeprefix("special_").removesuffix("_")
    if callable(function := vars(row).get(name)) and name in row.__all__:
        own = inspect.signature(function).parameters.values()
        return f"write row.{name}({', '.join(each.name for each in own if each.default is each.empty)})"
    return f"write {_INSTEAD[name]}" if name in _INSTEAD else IN_GENERAL


def for_function(called: str, name: str) -> str:
    return f"{called} cannot take a traced value; in a row operation, {in_place_of(name)}"


def for_bits_of_floats(symbol: str) -> str:
    if symbol in ("<<", ">>"):
        scaled = "x * 2**n" if symbol == "<<" else "x / 2**n"
        return (
            f"`{symbol}` takes integers, not floats; write {scaled} to scale a float, or "
            'row.cast(x, "int32") to make it an integer. For its bits, pass a view of the array as integers'
        )
    example = "~(a < b)" if symbol == "~" else f"(a < b) {symbol} (c < d)"
    return f"`{symbol}` takes conditions or integers, not floats; write {example}"


def takes_no_axis(verb: F) -> F:
    """Gives a verb a helpful error for the arguments that other libraries take, such as `dim=-1`."""
    name, signature = verb.__name__, inspect.signature(verb)

    @functools.wraps(verb)
    def checked(*arguments: Any, **options: Any) -> Any:
        try:
            signature.bind(*arguments, **options)
        except TypeError as error:
            advice = [f"row.{name}: {error}; {in_place_of(name)}"]
            if name in ("max", "min") and len(arguments) == 2:
                advice.append(f"To compare two values, write row.{name}imum(a, b)")
            advice.append(
                "A verb takes no axis, dim or keepdims: it runs along the row, which the `axis` of the "
                "operation's call chooses, and its result broadcasts along that row"
            )
            raise TypeError(". ".join(advice)) from None
        return verb(*arguments, **options)

    return cast(F, checked)
