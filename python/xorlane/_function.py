"""Builds a public function, with its native call, from a signature and a body."""

import contextlib
import functools
import inspect
import sys
import textwrap
import typing
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn, TypeVar

from . import _core
from ._arguments import Parameter, describe
from ._core import ArgumentError, Role
from ._frameworks.integrations import dispatch_to
from ._options import Alias, Segmenting
from ._products.rows import PARAMETERS, Products, body_of_products
from ._types import A
from ._variants import Variant, arguments_for, of_segments, variant_of

F = TypeVar("F", bound=Callable[..., Any])

MOST_PARAMETERS = 64  # As in python/function.h.
_MOST_VARIANTS = 1024  # A function that has this many Variants forgets them all, and rebuilds them on demand.


class _Imported:
    """Has each imported module as an attribute.

    torch.compile would copy `sys.modules` to look a name up, and fail if another thread imported meanwhile.
    """

    def __init__(self) -> None:
        self.__dict__ = sys.modules


class Function:
    """Describes a public function. python/function.cpp reads the description once, and then makes the calls.

    A parameter's *slot* is its index in `parameters`. `lead` is the slot of the first operand, whose shape
    and framework the others follow. `is_users` marks a `row_operation`.
    """

    _all: ClassVar[weakref.WeakValueDictionary[str, "Function"]] = weakref.WeakValueDictionary()
    _listeners: ClassVar[list[Callable[["Function"], None]]] = []

    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        aliases: Mapping[str, str],
        body: Callable[..., Any],
        *,
        op_name: str,
        result_type: type | None = None,
        result_count: int = 1,
        lead: int = 0,
        is_users: bool = False,
        seeds: int = 0,
        takes_segments: bool = False,
    ) -> None:
        self.name = name
        self.parameters = tuple(parameters)
        self.positional = sum(not parameter.is_keyword for parameter in parameters)
        self.slots = {parameter.name: slot for slot, parameter in enumerate(parameters)}
        self.slots |= {alias: self.slots[own] for alias, own in aliases.items()}
        self.lead = lead
        self.seed = -1 if is_users else self.slots.get("seed", -1)
        # A bit for each slot that takes a seed, and so also JAX's keys.
        self.seeds = seeds if self.seed < 0 else 1 << self.seed
        self.result_type = result_type
        self.result_count = result_count
        # Whether each result may be None.
        defaults = getattr(result_type, "_field_defaults", {})
        self.may_lack = [field in defaults for field in getattr(result_type, "_fields", range(result_count))]
        self.is_users = is_users
        # Whether the parameter `segments` is the option of `Segmenting`, which the body need not handle.
        self.takes_segments = takes_segments
        # For a user's operation: its Backward (row/_backward), and a name that changes when that is replaced.
        self.backward: Any = None
        self.backward_name: str | None = None
        # The twin that takes products (see _products/rows.py), and for a twin the function that it came from.
        self.of_products: Function | None = None
        self.without_products: Function | None = None
        # The public wrappers of this function. None reads the results' elements, so a warm-up need not run a
        # call that comes straight from one.
        self.publics: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()
        self._variants: dict[tuple[Any, ...], Variant] = {}
        self._body = body
        self.native = _core.Function(self)

        self.op_name = op_name
        while self.op_name in self._all:
            self.op_name += "x"
        self._all[self.op_name] = self
        for listener in self._listeners:
            listener(self)

    @classmethod
    def for_each(cls, listener: Callable[["Function"], None]) -> None:
        """Calls `listener` for every Function that exists, and for each one that is made later."""
        cls._listeners.append(listener)
        for function in list(cls._all.values()):
            listener(function)

    def allow_products(self) -> None:
        names = [parameter.name for parameter in self.parameters]
        if len(names) + len(PARAMETERS) > MOST_PARAMETERS or any(each.name in names for each in PARAMETERS):
            return
        self.of_products = Function(
            self.name,
            [*self.parameters, *PARAMETERS],
            {alias: names[slot] for alias, slot in self.slots.items() if alias != names[slot]},
            body_of_products(self._body, names[self.lead]),
            op_name=f"{self.op_name.removesuffix('_ex')}_of_products",
            result_type=self.result_type,
            result_count=self.result_count,
            is_users=self.is_users,
            seeds=self.seeds,
            takes_segments=self.takes_segments,
        )
        self.of_products.without_products = self

    def unpacked(
        self, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> tuple["Function", tuple[Any, ...], dict[str, Any]]:
        """Returns the function that takes a call, and its arguments. With products, that is the twin."""
        name = self.parameters[0].name
        first = arguments[0] if arguments else options.get(name)
        rest = {key: value for key, value in options.items() if arguments or key != name}
        if any([isinstance(x, Products) for x in (*arguments[1:], *rest.values())]):
            raise TypeError(f"{self.name}: only the first array may be products")
        if not isinstance(first, Products):
            return self, tuple(arguments), dict(options)
        if self.of_products is None:
            raise TypeError(
                f"{self.name} does not take products; topk, topk_indices, the reductions, token_logprobs, "
                "cross_entropy and your own row operations do"
            )
        self.bind(arguments, options)
        return self.of_products, (first.queries, *arguments[1:]), rest | first.options()

    def variant(self, *key: Any) -> Variant:
        """Finds or builds a Variant. `key` is the lead's Framework, and then the items that `arguments_for`
        takes.
        """
        try:
            return self._variants[(key, *map(type, key))]
        except (KeyError, TypeError):  # An unhashable argument raises the TypeError, and is refused below.
            pass
        framework, *items = key
        try:
            arguments = arguments_for(self.parameters, items, self.result_count, framework)
            launched = self._body(**arguments)
            if self.takes_segments and arguments["segments"] is not None:
                launched = of_segments(launched, arguments["segments"])
            variant = variant_of(self.name, launched, arguments, framework)
        except (ArgumentError, TypeError) as error:
            error.args = (f"{self.name}: {error}",)
            raise
        if len(self._variants) >= _MOST_VARIANTS:
            self._variants.clear()
        with contextlib.suppress(TypeError):
            self._variants[(key, *map(type, key))] = variant
        return variant

    def bind(self, arguments: Sequence[Any], options: Mapping[str, Any]) -> list[Any]:
        """Returns a value for each parameter, or raises the TypeError for a call that does not fit."""
        if len(arguments) > self.positional:
            names = ", ".join([parameter.name for parameter in self.parameters[: self.positional]])
            raise TypeError(f"{self.name} takes only {names} by position; {self._keywords()} are keywords")
        given = dict(enumerate(arguments))
        for name, value in options.items():
            if name not in self.slots:
                raise TypeError(f"{self.name} has no option `{name}`; it has {self._keywords()}")
            if self.slots[name] in given:
                raise TypeError(f"{self.name}: `{self.parameters[self.slots[name]].name}` is given twice")
            given[self.slots[name]] = value
        for slot, parameter in enumerate(self.parameters):
            if slot not in given and parameter.is_required:
                raise TypeError(f"{self.name} needs `{parameter.name}`")
        return [given.get(slot, each.default) for slot, each in enumerate(self.parameters)]

    def refuse(self, slot: int, value: object) -> NoReturn:
        parameter = self.parameters[slot]
        if parameter.role is Role.out:
            wanted = "an array" if self.result_type is None else f"a tuple of {self.result_count} arrays"
            raise TypeError(f"{self.name}: `out` must be {wanted}, not {describe(value)}")
        message = f"{self.name}: {parameter.objection_to(value)}"
        numbers = [each.name for each in self.parameters if each.role is Role.number and each.is_keyword]
        if isinstance(value, float) and numbers and not parameter.is_keyword:
            message += f"; {numbers[0]} is a keyword, as in {numbers[0]}={value}"
        elif hasattr(value, "advice"):
            message += f"; {value.advice(self.name)}"
        raise TypeError(message)

    def _keywords(self) -> str:
        return ", ".join([parameter.name for parameter in self.parameters if parameter.is_keyword])

    def publish(self, like: Callable[..., Any], signature: inspect.Signature, doc: str) -> Any:
        """Returns the plain Python function that users call."""
        native, imported = self.native.call, _Imported()

        def call(*arguments: Any, **options: Any) -> Any:
            # torch.compile traces this code instead of running it, and cannot trace the native call.
            compiler = getattr(getattr(imported, "torch", None), "compiler", None)
            if compiler is not None and compiler.is_dynamo_compiling():
                return dispatch_to("torch", *self.unpacked(arguments, options))
            return native(arguments, options)

        # torch.compile limits the recompiles of each code object, so each function gets its own.
        call.__code__ = call.__code__.replace(co_name=self.name)
        functools.update_wrapper(call, like)
        vars(call).update(__signature__=signature, _function=self)
        call.__doc__ = doc
        self.publics.add(call)
        return call


def function_of(public: Any) -> Function:
    function: Function = public._function
    return function


def takes_products(public: F) -> F:
    """Lets a built-in function take `products(...)` as its first array."""
    function_of(public).allow_products()
    return public


def expand(options: type) -> tuple[list[inspect.Parameter], dict[str, str], str]:
    """Turns a TypedDict of _options.py into parameters, their aliases, and their part of a docstring."""
    parameters, aliases, lines = [], {}, []
    hints = {
        name: typing.get_args(hint)
        for name, hint in typing.get_type_hints(options, include_extras=True).items()
    }
    for name in sorted(hints, key=lambda name: (getattr(hints[name][1], "revision", 0), name)):
        annotation, option = hints[name]
        if isinstance(option, Alias):
            aliases[name] = option.of
            meaning = f"PyTorch's name for `{option.of}`."
        else:
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, keyword, default=option.default, annotation=annotation))
            meaning = option.meaning
        lines.append(
            textwrap.fill(f"{name}: {meaning}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
        )
    return parameters, aliases, "\n".join(["Options:", *lines])


def operation(body: F) -> F:
    """Makes a built-in function of a body (see _variants.py) whose last parameter is `**options`."""
    signature = inspect.signature(body)
    *own, rest = signature.parameters.values()
    (options,) = typing.get_args(rest.annotation)
    shared, aliases, options_doc = expand(options)
    returned = typing.get_origin(signature.return_annotation) or signature.return_annotation
    result_type: Any = returned if hasattr(returned, "_fields") else None
    name = body.__name__
    function = Function(
        name,
        [Parameter.of(parameter) for parameter in own + shared],
        aliases,
        body,
        # Exported PyTorch programs call these three ops by names that end in `_ex`.
        op_name=f"{name}_ex" if name in ("softmax", "softmax_backward", "topk") else name,
        result_type=result_type,
        result_count=len(result_type._fields) if result_type else 1,
        lead=next(slot for slot, parameter in enumerate(own) if parameter.annotation is A),
        takes_segments=Segmenting.__annotations__.items() <= options.__annotations__.items(),
    )
    text, prompt, example = (inspect.getdoc(body) or "").partition(">>>")
    doc = f"{text}{options_doc}\n\n{prompt}{example}"
    return typing.cast(F, function.publish(body, signature.replace(parameters=own + shared), doc))
