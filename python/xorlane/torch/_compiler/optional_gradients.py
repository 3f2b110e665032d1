"""Spares the backward pass the zero gradient of an output that the program does not differentiate.

A model often returns its logits beside its loss, and the program calls `loss.backward()`. PyTorch then fills
a gradient for the logits with zeros, and the backward graph reads those. For 8192 x 151,936 logits that takes
1.5 ms and 2.3 GiB. So the compiled graph returns the logits detached, and in their place a differentiable
scalar on the CPU, the ticket. `_Attach` makes the logits differentiable again, through the ticket:

- If the logits get no gradient, PyTorch gives the ticket a gradient of 0.
- If they get one, `hold_gradient` keeps it under a new number, which becomes the ticket's gradient.

In the backward graph, `held_gradient` turns that number into a tensor. Where only a kernel of xorlane's reads
that tensor, `fold_into_kernels` passes it the number instead, and the kernel reads one broadcast zero.
"""

import contextlib
import itertools
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef

from .._ops import library
from . import nodes
from .nodes import name_of, value_of
from .program import Program, define, held_gradients, take_gradient
from .settings import Settings
from .traffic import LEAST_SAVING

_numbers = itertools.count(1)


def _hold_gradient(gradient: Tensor, copies: bool) -> Tensor:
    held_gradients[number := next(_numbers)] = gradient.clone() if copies else gradient
    ticket = torch.tensor(number, dtype=torch.float64, device="cpu")
    # A backward pass that raises an error never takes the gradient.
    weakref.finalize(ticket.untyped_storage(), held_gradients.pop, number, None)
    return ticket


def _new_ticket(*_: object) -> Tensor:
    return torch.empty((), dtype=torch.float64, device="cpu")


def _held_gradient(number: Tensor, sizes: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    # Inductor may overwrite an op's result, and the gradient is the program's.
    return take_gradient(number, sizes, dtype, device).clone(memory_format=torch.contiguous_format)


def _remember_layout(ctx: Any, inputs: Sequence[Tensor], output: Tensor) -> None:
    ctx.layout = (inputs[0].shape, inputs[0].dtype, inputs[0].device)


define("ticket_for(Tensor output) -> Tensor", _new_ticket, _new_ticket)
define("hold_gradient(Tensor gradient, bool copies) -> Tensor", _hold_gradient, _new_ticket)
define(
    "held_gradient(Tensor number, SymInt[] sizes, ScalarType dtype, Device device) -> Tensor",
    _held_gradient,
    lambda _, sizes, dtype, device: torch.empty(sizes, dtype=dtype, device=device),
)
torch.library.register_autograd(
    "xorlane::ticket_for",
    lambda ctx, number: torch.ops.xorlane.held_gradient(number, *ctx.layout),
    setup_context=_remember_layout,
    lib=library,
)


class _Attach(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ticket: Tensor, output: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return output.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, None]:
        if gradient is None:
            return None, None
        # Under compiled autograd the gradient is one of Inductor's buffers, which it will use again.
        return torch.ops.xorlane.hold_gradient(gradient, torch.compiler.is_compiling()), None


def _example_of(node: Any) -> Tensor | None:
    """The fake tensor of a node of Dynamo's graph, unless that is a subclass such as DTensor."""
    x = node.meta.get("example_value") if isinstance(node, Node) else None
    return x if isinstance(x, torch._subclasses.FakeTensor) and x.layout is torch.strided else None


def _ancestors_of(roots: list[Node]) -> set[Node]:
    found = set[Node]()
    while roots:
        new = set(roots.pop().all_input_nodes) - found
        found |= new
        roots += new
    return found


def _place_of_logits(graph: Graph, outputs: Sequence[Any], settings: Settings) -> int | None:
    """Finds the largest differentiable output, if it has its own memory and a scalar output needs it."""
    modes = [node.args[0] for node in graph.nodes if node.target is torch._C._set_grad_enabled]
    examples = {x: each for x in outputs if (each := _example_of(x)) is not None and each.requires_grad}
    if not examples or not [torch.is_grad_enabled(), *modes][-1]:
        return None
    sizes = {node: nodes.hint_of(each.numel()) for node, each in examples.items()}
    logits = max(sizes, key=sizes.__getitem__)
    x, losses = examples[logits], [node for node in sizes if sizes[node] == 1]
    is_large = sizes[logits] > 1 and (settings.everything or sizes[logits] * x.element_size() >= LEAST_SAVING)
    # A checkpoint or an autograd.Function may return the logits and the loss together.
    source = logits.args[0] if logits.target is operator.getitem else logits
    if not (is_large and settings.takes_device(x.device) and source in _ancestors_of(losses)):
        return None
    visible = [*outputs, *(node for node in graph.nodes if node.op in ("placeholder", "get_attr"))]
    memories = [
        StorageWeakRef(each.untyped_storage()) for each in map(_example_of, visible) if each is not None
    ]
    return outputs.index(logits) if memories.count(StorageWeakRef(x.untyped_storage())) == 1 else None


@contextlib.contextmanager
def _with_ticket(module: GraphModule, output: Node, place: int) -> Iterator[None]:
    """Changes the graph only while it is compiled, since the caller may go on to use it."""
    graph, outputs = module.graph, output.args[0]
    with graph.inserting_before(output):
        ticket = graph.call_function(torch.ops.xorlane.ticket_for.default, (outputs[place],))
        detached = graph.call_method("detach", (outputs[place],))
    output.args = ((*outputs[:place], detached, *outputs[place + 1 :], ticket),)
    module.recompile()
    try:
        yield
    finally:
        output.args = (outputs,)
        graph.erase_node(detached)
        graph.erase_node(ticket)
        module.recompile()


def compile_with_ticket(
    module: GraphModule, settings: Settings, compile_module: Callable[[], Callable[..., Any]]
) -> Callable[..., Any]:
    """Returns `compile_module()`, or a function with the same results that makes no zero gradient."""
    output = next(iter(reversed(module.graph.nodes)))
    is_flat = isinstance(output.args[0], (list, tuple))
    if not is_flat or (place := _place_of_logits(module.graph, output.args[0], settings)) is None:
        return compile_module()
    with _with_ticket(module, output, place):
        compiled = compile_module()

    def run(*arguments: Any) -> tuple[Any, ...]:
        *results, ticket = compiled(*arguments)
        results[place] = _Attach.apply(ticket, results[place])
        return tuple(results)

    return run


def fold_into_kernels(graph: Graph) -> None:
    for held in [node for node in graph.nodes if node.target is torch.ops.xorlane.held_gradient.default]:
        chain = [held]
        while len(users := list(chain[-1].users)) == 1 and name_of(users[0]) in nodes.RESHAPES:
            chain += users
        if len(users) != 1 or (call := users[0]).target is not torch.ops.xorlane.fused_rows.default:
            continue
        inputs, program, x = list(call.args[0]), Program.parse(call.args[2]), chain[-1]
        is_like_first = x is not inputs[0] and nodes.shape_of(x) == nodes.shape_of(inputs[0])
        if is_like_first and inputs.count(x) == 1 and not program.factors:
            place = inputs.index(x)
            inputs[place] = held.args[0]
            program = program._replace(held=(place, nodes.type_name(value_of(x).dtype)))
            call.args = (inputs, call.args[1], program.text)
            for node in reversed(chain):
                graph.erase_node(node)
