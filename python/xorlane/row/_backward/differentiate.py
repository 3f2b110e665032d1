"""Reverse-mode differentiation of a graph, by the derivatives in the table of opcodes.

The walk goes from the results to the inputs. Each Node adds up the shares that its users gave it, and hands
shares of that gradient to its operands. If a value by row is used by every element, its share is the sum of
the elements' shares.

A share may hold only where a test does (`Only`). The test travels with the share, and is applied as late as
possible. For `where(x > 0, log(x), 0)` that gives `where(x > 0, g / x, 0)`, which is 0 at x = 0. Applying the
test at once would give `where(x > 0, g, 0) / x`, which is NaN there.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Collection, Sequence

from ..._core import ArgumentError
from .._graph import Extent, Form, Kind, Node, Only, in_order
from .._opcodes.steps import AND, NAN_CLEARED, NEGATE, NOT_EQUAL, ONE, OR, WHERE
from .._opcodes.verbs import total
from .._simplify import recognised
from .tables import gather_from

# A Node's shares, each under its test. The key None has the share that holds everywhere.
_Shares = dict[Node | None, Node]


def _applied(test: Node | None, share: Node) -> Node:
    return share if test is None else WHERE(test, share, 0.0)


def _sum(a: Node, b: Node) -> Node:
    return -(a.parts[0] + b.parts[0]) if a.op is b.op is NEGATE else a + b


def _added(shares: _Shares) -> Node:
    return functools.reduce(operator.add, (_applied(*each) for each in shares.items()))


def _merged(shares: _Shares) -> tuple[Node | None, Node]:
    """One test and one share for all of them."""
    if len(shares) == 1:
        return next(iter(shares.items()))
    tests = [test for test in shares if test is not None]
    return functools.reduce(OR, tests) if len(tests) == len(shares) else None, _added(shares)


def _of_the_row(test: Node) -> Node | None:
    """A test by row that holds if `test` holds for any element, such as a in `a & (col == token)`."""
    known: dict[Node, Node | None] = {}
    for node in in_order([test]):
        if node.extent is not Extent.element:
            known[node] = node
        elif node.op in (AND, OR):
            parts = list(dict.fromkeys(x for part in node.parts if (x := known.get(part))))
            is_known = parts and (node.op is AND or all(map(known.get, node.parts)))
            known[node] = functools.reduce(node.op, parts) if is_known else None
    return known.get(test)


def _for_a_sum(test: Node | None, share: Node) -> tuple[Node | None, Node]:
    """Applies a test by element, which cannot wait once the elements' shares are mixed. What it says of the
    whole row travels on, so that a row that `where` leaves out gets 0 even if it holds NaN.
    """
    if test and test.extent is Extent.element:
        return _of_the_row(test), _applied(test, share)
    return test, share


def _varied(nodes: Sequence[Node], inputs: Collection[Node]) -> set[Node]:
    """The floats that depend on the inputs through floats alone."""
    found = set(inputs)
    for node in nodes:
        if node.kind is Kind.real and not found.isdisjoint(node.parts):
            found.add(node)
    return found


def _pulled_back(seeds: Sequence[tuple[Node, Node | Only]], inputs: Collection[Node]) -> dict[Node, Node]:
    nodes = in_order([result for result, _ in seeds])
    varied = _varied(nodes, inputs)
    shares: dict[Node, _Shares] = defaultdict(dict)

    def give(node: Node, test: Node | None, share: Node | Only, is_by_element: bool) -> None:
        if isinstance(share, Only):
            test, share = share.test if test is None else AND(test, share.test), share.share
        if is_by_element and node.extent is not Extent.element:
            test, share = _for_a_sum(test, share)
            share = total(share)
        own = shares[node]
        own[test] = _sum(own[test], share) if test in own else share

    for result, seed in seeds:
        if result in varied:
            give(result, None, seed, False)
    for node in reversed(nodes):
        if node not in shares or node in inputs:
            continue
        if node.op.derivative is None:
            raise ArgumentError(
                f"`{node.op.name}` has no derivative; give the operation one with its decorator `backward`"
            )
        test, gradient = _merged(shares.pop(node))
        if not node.is_step:
            test, gradient = _for_a_sum(test, gradient)
        if node.op.form is Form.verb and node.group_size:
            gradient = total(gradient, node.group_size)
        is_by_element = node.extent is Extent.element or node.op.form in (Form.verb, Form.member)
        for operand, share in zip(
            node.operands, node.op.derivative(gradient, node, *node.operands), strict=True
        ):
            if share is not None and operand in varied:
                give(operand, test, share, is_by_element)
    return {node: _added(own) for node, own in shares.items()}


def gradients_of(seeds: Sequence[tuple[Node, Node | Only]], inputs: Collection[Node]) -> dict[Node, Node]:
    """Returns the gradient of each input that the results depend on. `seeds` has each result with its
    gradient.

    The gradient of an input by element is each element's share, and that of an input by row is the row's sum.
    """
    results = recognised([result for result, _ in seeds], for_derivative=True)
    # For a table or a lookup, the walk ends at the gathered values.
    ends = {gather_from(node, results) or node: node for node in inputs}
    grads = [grad for _, grad in seeds if isinstance(grad, Node) and grad.extent is Extent.row]
    if not grads or len(grads) < len(seeds):
        found = _pulled_back([(result, grad) for result, (_, grad) in zip(results, seeds, strict=True)], ends)
        return {ends[node]: gradient for node, gradient in found.items()}
    if len(grads) == 1:
        # The one gradient is applied last. No verb then depends on it, so the forward pass can run them all.
        found = {node: grads[0] * slope for node, slope in _pulled_back([(results[0], ONE)], ends).items()}
    else:
        found = _pulled_back(list(zip(results, grads, strict=True)), ends)
    # A loss often ignores rows of padding, which may hold anything. They get zeros, and not 0 times NaN.
    is_used = functools.reduce(OR, (NOT_EQUAL(grad, 0) for grad in grads))
    return {ends[node]: NAN_CLEARED(is_used, gradient) for node, gradient in found.items()}
