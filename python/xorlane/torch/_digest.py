"""Keeps torch.compile's caches from serving a graph that was traced from older code.

Those caches know an op only by its name and its arguments. A cached graph always runs today's kernels, but it
has built in the gradient formulas, the type and kind of each result, and which gradients are None. So under
torch.compile every op takes one more argument, a digest, which the op itself ignores. The digest covers
xorlane's version and Python source, and for a user's operation also the results of its forward and backward
functions. The op's name cannot carry the digest, because an exported program must still find its op after an
upgrade or an edit.
"""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .._arguments import Parameter
from .._core import ArgumentError, Role, __version__
from .._function import Function
from .._variants import OPERAND_ROLES
from ._call import Call


def constant_of(parameter: Parameter, arguments: Sequence[Any]) -> Any:
    """Keeps only what a Variant depends on. A tensor becomes its type, and whether it needs a gradient."""
    for x in arguments:
        if isinstance(x, Tensor):
            return x.dtype, x.requires_grad
        if parameter.role is Role.fixed:
            return x
        if parameter.role in OPERAND_ROLES and x is not None:
            return 0 if isinstance(x, (int, torch.SymInt)) else 0.0
    return None


def stand_ins_for(constants: Sequence[Any]) -> list[Any]:
    """Values that have the same Variant as those from which `constant_of` made the constants."""
    return [SimpleNamespace(shape=(), dtype=x[0]) if isinstance(x, tuple) else x for x in constants]


def _results(call: Call) -> list[Any]:
    return [
        result and (result[0].per.name, result[1], call.variant.group_size) for result in call.variant.results
    ]


@functools.cache
def _hash_of_package() -> str:
    digest = hashlib.sha256(__version__.encode())
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@torch.compiler.assume_constant_result
def _built_in_digest() -> str:
    return _hash_of_package()


@torch.compiler.assume_constant_result
def _users_digest(op_name: str, backward_name: str | None, constants: tuple[Any, ...]) -> str:
    function = Function._all[op_name]
    values = stand_ins_for(constants)
    wanted = sum(1 << slot for slot, x in enumerate(constants) if isinstance(x, tuple) and x[1])
    facts: list[Any] = [_hash_of_package(), backward_name]
    try:
        facts.append(results := _results(Call(function, values)))
        if (backward := function.backward) is not None and wanted:
            grads = [result and SimpleNamespace(shape=(), dtype=result[1]) for result in results]
            options = {each.name: x for each, x in zip(function.parameters, values, strict=True)}
            options |= {each.name: x for each, x in zip(backward.results, grads, strict=False)}
            given = backward.function.bind(grads, options | {"dtype": None, "_wanted": wanted})
            facts.append(_results(Call(backward.function, given)))
            facts.append(backward.saving and _results(Call(backward.saving, [*values, wanted])))
    # The user sees this error if the compiler goes on to trace the failing pass.
    except (ArgumentError, TypeError) as error:
        facts.append(str(error))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def digest_of(function: Function, by_slot: Sequence[Sequence[Any]]) -> str:
    """`by_slot` has the op's arguments for each of the function's parameters."""
    if not function.is_users:
        return str(_built_in_digest())
    constants = [constant_of(each, by_slot[slot]) for slot, each in enumerate(function.parameters)]
    # Reading `backward_name` also makes the compiler trace again if the backward function is replaced.
    backward_name = (function.without_products or function).backward_name
    digest: str = _users_digest(function.op_name, backward_name, tuple(constants))
    return digest
