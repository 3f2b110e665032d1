"""How a call gets from `products(...)` to an operation whose rows are products.

A function that takes products has a twin with the same parameters, of which the first takes the queries, and
with the five of PARAMETERS after them. The twin is a function like any other, with its own PyTorch op.
"""

import typing
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from .. import _core
from .._arguments import Parameter
from .._core import Role

Instruction = Literal["automatic", "wgmma", "mma", "fma"]
_INSTRUCTIONS = typing.get_args(Instruction)

PARAMETERS = (
    Parameter("product_keys", Role.array),
    Parameter("product_scale", Role.number, 1.0),
    Parameter("product_bias", Role.array, None),
    Parameter("product_tf32", Role.fixed, False, kind=bool),
    Parameter("product_instruction", Role.fixed, "automatic", kind=_INSTRUCTIONS),
)


@dataclass(frozen=True, eq=False)
class Products:
    """What `xorlane.products` returns."""

    queries: Any
    keys: Any
    scale: float
    bias: Any
    tf32: bool
    instruction: Instruction

    def options(self) -> dict[str, Any]:
        """Returns the arguments for PARAMETERS."""
        return {
            "product_keys": self.keys,
            "product_scale": self.scale,
            "product_bias": self.bias,
            "product_tf32": self.tf32,
            "product_instruction": self.instruction,
        }


def shape_of_products(queries: Any, keys: Any) -> tuple[Any, ...]:
    """Returns [..., Q, N]. The native call checks that the shapes go together."""
    rank = max(len(queries.shape), len(keys.shape))
    own, other = ((1,) * (rank - len(x.shape)) + tuple(x.shape) for x in (queries, keys))
    batches = [b if a == 1 else a for a, b in zip(own[:-2], other[:-2], strict=True)]
    return (*batches, *own[-2:-1], *other[-2:-1])


def body_of_products(body: Callable[..., Any], lead: str) -> Callable[..., Any]:
    """Returns the twin's body, which shows `body` a lead of float32 in place of the queries."""

    def twin(
        product_keys: Any,
        product_scale: Any,
        product_bias: Any,
        product_tf32: bool,
        product_instruction: str,
        **given: Any,
    ) -> Any:
        launched = body(**given | {lead: replace(given[lead], dtype="float32")})
        added = {
            "productKeys": product_keys,
            "productScale": product_scale,
            "productBias": product_bias,
            "productTf32": product_tf32,
            "productInstruction": _INSTRUCTIONS.index(product_instruction),
        }
        operation = _core.of_products(launched.operation)
        return replace(launched, operation=operation, arguments={**launched.arguments, **added})

    return twin
