"""What the back end needs to know of a node of Inductor's graph: its shape, its kind, and who stores it."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor
from torch.fx import Node

# A size is a sympy expression, so that 48 and s0 * s1 can be compared and divided without adding a guard.
Size = Any

RESHAPES = frozenset({"view", "reshape", "_unsafe_view", "squeeze", "unsqueeze", "alias"})
VIEWS = RESHAPES | {"permute", "expand"}
PRODUCTS = ("mm", "addmm")
CAST = "convert_element_type"
RECOMPUTED = "xorlane_recomputed"  # A key of `meta`: the backward pass does not read this stored value.
CONSTANTS = frozenset({"full", "scalar_tensor"})
SLICES = frozenset({"slice", "select", "split", "split_with_sizes", "unbind"})
# Inductor computes these where they are used, as it does pointwise operations, and stores nothing for them.
_INDEXING = frozenset(
    {"cat", "constant_pad_nd", "embedding", "rev", "gather", "index", "_unsafe_index", "inductor_random"}
    | {"iota", "repeat", "select_scatter", "slice_scatter", "clone", "fma", CAST, *CONSTANTS}
)
# The verbs that give each result of a reduction.
_VERBS = {
    **{name: (name,) for name in ("sum", "mean", "prod", "any", "var", "argmax", "argmin")},
    "amax": ("max",),
    "amin": ("min",),
    "max": ("max", "argmax"),
    "min": ("min", "argmin"),
    "var_mean": ("var", "mean"),
}


def name_of(node: Node) -> str:
    """The name of an ATen or prims operator without its overload, or "" for any other node."""
    is_known = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace in ("aten", "prims")
    name = str(node.target.overloadpacket.__name__) if is_known else ""
    return "reshape" if name == "as_strided" and _only_reshapes(node) else name


def _only_reshapes(node: Node) -> bool:
    """Group norm's decomposition spells a reshape as `as_strided`."""
    old, new = value_of(node.args[0]), value_of(node)
    if len(node.args) > 3 or node.kwargs or size_of(old.numel()) != size_of(new.numel()):
        return False
    return all(
        size == 1 or size_of(value_of(x).stride(dim)) == math.prod(shape_of(x)[dim + 1 :])
        for x in (node.args[0], node)
        for dim, size in enumerate(shape_of(x))
    )


def arguments_of(node: Node) -> dict[str, Any]:
    """An operator's arguments by their names, with the defaults filled in."""
    schema = node.target._schema.arguments
    given = {each.name: x for each, x in zip(schema, node.args, strict=False)} | dict(node.kwargs)
    return {each.name: given.get(each.name, each.default_value) for each in schema}


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def is_tensor(x: object) -> bool:
    return isinstance(x, Node) and isinstance(value_of(x), Tensor) and value_of(x).layout is torch.strided


def size_of(x: Any) -> Size:
    x = value_of(x) if isinstance(x, Node) else x
    return x.node.expr if isinstance(x, torch.SymInt) else sympy.Integer(x)


def shape_of(node: Node) -> list[Size]:
    return [size_of(each) for each in value_of(node).shape]


def hint_of(x: Any) -> int:
    """A size as it was in the example inputs, or 0 if it depends on a tensor's elements."""
    return int(x.node.hint or 0) if isinstance(x, torch.SymInt) else int(x)


def bytes_of(node: Node) -> int:
    """The bytes of a tensor's distinct elements."""
    x = value_of(node)
    total: int = x.element_size()
    for size, stride in zip(x.shape, x.stride(), strict=True):
        total *= hint_of(size) if hint_of(stride) else 1
    return total


def memory_order(node: Node) -> list[int]:
    """A tensor's dims, from the outermost in memory to the innermost."""
    return sorted(range(value_of(node).ndim), key=lambda dim: -hint_of(value_of(node).stride(dim)))


def is_pointwise(node: Node) -> bool:
    if name_of(node) in (CAST, "alias"):
        return True
    tags = node.target.tags if name_of(node) and is_tensor(node) else ()
    return torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags


def maker_of(node: Node) -> Node:
    """The node with the operator that computes this one. They differ if the operator has several results."""
    return node.args[0] if node.target is operator.getitem else node


def users_of(node: Node) -> Iterator[Node]:
    """A node's users. A reduction or a split with several results is replaced by those results."""
    for user in node.users:
        has_parts = name_of(user) in (*_VERBS, *SLICES) and isinstance(value_of(user), (list, tuple))
        yield from user.users if has_parts else [user]


class Reduction(NamedTuple):
    verb: str
    source: Node
    dims: tuple[int, ...]
    correction: float


def reduction_of(node: Node) -> Reduction | None:
    maker = maker_of(node)
    verbs = _VERBS.get(name_of(maker))
    if verbs is None or not is_tensor(node) or not is_tensor(source := maker.args[0]):
        return None
    given, rank = arguments_of(maker), value_of(source).ndim
    dims = given.get("dim", given.get("dims"))
    correction = int(given["unbiased"]) if "unbiased" in given else given.get("correction")
    if "other" in given or isinstance(correction, Node) or rank == 0:
        return None
    if name_of(maker) == "any" and dims in ([], ()):
        return None  # For `any` alone, no dims do not mean all dims.
    dims = [dims] if isinstance(dims, int) else dims or range(rank)
    verb = verbs[0 if maker is node else node.args[1]]
    return Reduction(
        verb, source, tuple(sorted(dim % rank for dim in dims)), 1 if correction is None else correction
    )


class Half(NamedTuple):
    """The first or the second half of `whole` along a dim."""

    whole: Node
    dim: int
    which: int


def _half(whole: Node, dim: int, start: Any, end: Any) -> Half | None:
    dim %= value_of(whole).ndim
    size = shape_of(whole)[dim]
    if not size.is_Integer or size % 2 or isinstance(start, Node) or isinstance(end, Node):
        return None
    bounds = slice(start, end).indices(int(size))[:2]
    halves = [(0, size // 2), (size // 2, size)]
    return Half(whole, dim, halves.index(bounds)) if bounds in halves else None


def half_of(node: Node) -> Half | None:
    """The half that a slice or a split takes, or that a `slice_scatter` replaces."""
    maker = maker_of(node)
    if name_of(maker) in ("slice", "slice_scatter"):
        given = arguments_of(maker)
        return (
            _half(maker.args[0], given["dim"], given["start"], given["end"]) if given["step"] == 1 else None
        )
    if name_of(maker) in ("split", "split_with_sizes") and maker is not node and len(value_of(maker)) == 2:
        dim = arguments_of(maker)["dim"]
        if (first := size_of(value_of(maker)[0].shape[dim])).is_Integer:
            return _half(maker.args[0], dim, *[(0, int(first)), (int(first), None)][node.args[1]])
    return None


def is_view(node: Node) -> bool:
    return name_of(maker_of(node)) in VIEWS or name_of(maker_of(node)) in SLICES


def base_of(node: Node) -> Node:
    while is_view(node):
        node = maker_of(node).args[0]
    return node


def readers_of(node: Node) -> Iterator[Node]:
    """The nodes that use a tensor's elements, directly or through views."""
    for user in users_of(node):
        if is_view(user):
            yield from readers_of(user)
        elif not name_of(user).startswith("sym_"):
            yield user


def is_inlined(node: Node) -> bool:
    """Whether Inductor can compute a node inside the kernels that use it."""
    return name_of(node) in _INDEXING or (bool(name_of(node)) and torch.Tag.pointwise in node.target.tags)


def reads_memory(node: Node) -> bool:
    """Whether a node needs its operands in memory, as a matrix product and the graph's output do."""
    return not (is_inlined(node) or reduction_of(node) or "index_put" in name_of(node))


def pads_for_products(node: Node) -> bool:
    """Whether a node adds zeros to an operand of matrix products."""
    is_pad = name_of(node) == "constant_pad_nd" and arguments_of(node)["value"] == 0
    return is_pad and all(name_of(user) in PRODUCTS for user in node.users)


def is_stored(node: Node) -> bool:
    """Whether a tensor would be in memory under Inductor alone."""
    base = base_of(node)
    return not is_inlined(base) or any(map(reads_memory, readers_of(base)))


def is_barrier(node: Node) -> bool:
    """Whether a node overwrites or frees a tensor, or orders streams, so that no read may move past it."""
    if not isinstance(op := node.target, torch._ops.OpOverload):
        return getattr(op, "__name__", "") in ("control_deps", "triton_kernel_wrapper_mutation")
    is_named_so = op.namespace == "streams" or "resize_storage" in op.name()
    return is_named_so or bool(op._schema.is_mutable)


def stream_of(node: Node) -> Any:
    return maker_of(node).meta.get("custom", {}).get("stream", 0)


def is_static(sizes: Iterable[Size]) -> bool:
    return all(size.is_Integer for size in sizes)


def describe(x: Node) -> str:
    """A tensor's type and shape, such as "bfloat16[8, s0]"."""
    return f"{type_name(value_of(x).dtype)}{shape_of(x)}"


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def tensors_among(arguments: Sequence[Any]) -> list[Node]:
    return [each for each in arguments if is_tensor(each)]
