"""Applies the gradient rules, or a user's operation's backward pass, to one call."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._call import Align, Call
from .._core import ArgumentError
from .._types import is_float
from . import scans, segments  # noqa: F401
from .rules import RULES, SEGMENT_RULES, Array, Library, Rule


def _rules(call: Call, slots: Sequence[int], aligned: Align) -> list[Rule]:
    function = call.function
    names = [function.parameters[slot].name for slot in slots]
    if function.backward is not None:
        return list(function.backward.rules(call, slots, aligned))
    rules: list[Rule] = []
    table = RULES if call.variant.offsets is None else SEGMENT_RULES
    for name in names:

        def refuse(*_: Any, name: str = name) -> None:
            if call.variant.keys is not None:
                raise ArgumentError(f"{function.name}: only PyTorch has gradients through products")
            raise ArgumentError(f"{function.name} has no gradient for `{name}`")

        known = (rule for rule in table.get(function, ()) if name in rule.inputs and rule.applies(call))
        if (found := next(known, Rule([name], refuse, ()))) not in rules:
            rules.append(found)
    return rules


class Backprop:
    """Finds the gradients of a call's inputs in `slots`. It holds none of the call's arrays."""

    def __init__(self, call: Call, slots: Sequence[int], aligned: Align) -> None:
        function, backward = call.function, call.function.backward
        self.rules = _rules(call, slots, aligned)
        self.axes, self._rank = call.axes, call.rank
        self._names = [each.name for each in function.parameters]
        self._wanted = {self._names[slot]: slot for slot in slots}
        self._shapes = {slot: call.values[slot].shape for slot in slots}
        self._is_users = backward is not None
        self._takes_zeros = backward is None or backward.shares.takes_zeros

        self.result_dims = [call.result_dims(result[0]) if result else [] for result in call.variant.results]
        self._dims = {self._names[slot]: call.input_dims(slot) for slot in call.variant.inputs}
        self._dims = {
            name: dims for name, dims in self._dims.items() if -1 not in dims
        }  # A table stays as it is.
        self._facts: dict[str, Any] = {}
        if backward is None:
            self._result_names = list(getattr(function.result_type, "_fields", ("result",)))
            self._saved_names = []
            self._facts = {"shape": call.lead.shape, "lead_dtype": call.lead.dtype, "axes": call.axes}
            self._facts |= {"wanted": set(self._wanted), "used": None}  # The backward pass fills in `used`.
        else:
            self._result_names = [each.name for each in backward.results]
            self._saved_names = [each.name for each in backward.saved]
        rows = [dim for dim in range(call.rank) if call.variant.keeps_dims or dim not in call.axes]
        self._dims |= dict(zip(self._result_names, self.result_dims, strict=False))
        self._dims |= dict.fromkeys(self._saved_names, rows)

    def needed(
        self, values: Sequence[Any], results: Sequence[Any], saved: Sequence[Any] = ()
    ) -> dict[str, Any]:
        """Picks what the rules need from the call's arguments, its results, and the values that it saved."""
        known = dict(zip(self._names, values, strict=True)) | self._facts | dict.fromkeys(self._saved_names)
        known |= dict(zip(self._result_names, results, strict=False))
        known |= dict(zip(self._saved_names, saved, strict=False))
        return {name: known[name] for rule in self.rules for name in rule.needs}

    def aligned_shape(self, slot: int) -> list[int]:
        """The input's shape, with extents of 1 where the lead has more dims."""
        dims, shape = self._dims.get(self._names[slot]), self._shapes[slot]
        if dims is None:  # A table keeps its own shape.
            return list(shape)
        return [shape[dims.index(dim)] if dim in dims else 1 for dim in range(self._rank)]

    def shares(
        self, xp: Library, grads: Sequence[Array | None], results: Sequence[Any], needed: Mapping[str, Any]
    ) -> dict[int, Array]:
        """Returns each input's gradient by its slot, before the sum over the dims that it is broadcast along.

        An unused result's gradient is None. Of `results`, only each one's `shape` and `dtype` are read.
        """
        some = next((grad for grad in grads if grad is not None), None)
        if some is None:
            return {}
        known = {
            name: xp.aligned(x, self._dims[name], self._rank)
            if name in self._dims and hasattr(x, "ndim")
            else x
            for name, x in needed.items()
        }
        if not self._is_users:
            known["used"] = [grad is not None for grad in grads]

        def given(grad: Array | None, like: Any, dims: Sequence[int]) -> Array | None:
            if (
                grad is None
                and self._takes_zeros
                and like is not None
                and (self._is_users or is_float(like.dtype))
            ):
                grad = xp.full(some, like.shape, 0, like.dtype)
            return None if grad is None else xp.aligned(grad, dims, self._rank)

        grads = list(map(given, grads, results, self.result_dims))
        found = {}
        for rule in self.rules:
            made = rule.gradients(xp, *grads, **{name: known[name] for name in rule.needs})
            for name, share in zip(
                rule.inputs, made if isinstance(made, (tuple, list)) else [made], strict=True
            ):
                if share is not None and name in self._wanted:
                    found[self._wanted[name]] = share
        return found

    def gradients(self, xp: Library, *given: Any) -> dict[int, Array]:
        """Takes what `shares` does, and gives each gradient its input's shape."""
        return {
            slot: xp.summed_to(share, self.aligned_shape(slot)).reshape(self._shapes[slot])
            for slot, share in self.shares(xp, *given).items()
        }
