"""Prints scalar steps as a C++ lambda whose compile time is linear in their number."""

from collections.abc import Sequence

from ._graph import Node
from ._lines import Lines
from ._opcodes.steps import LIBRARY

# A step counts as at most this many instructions, since the rest of a library function is seldom run.
_COSTLY_STEP = 16
# A lambda that costs more than this is called out of line, and not inlined for each element that a thread
# holds.
_MOST_INLINED_COST = 256
# A lambda with more calls of library functions than this calls those functions out of line too.
_MOST_INLINED_MATHS = 24
# The compiler's time grows faster than a function's length, so a long lambda calls pieces of this many steps.
_STEPS_IN_A_PIECE = 400


def _cost(step: Node) -> int:
    return min(step.op.cost.instructions, _COSTLY_STEP)


def _braced(statements: Sequence[str]) -> str:
    """The braces are doubled, since a lambda becomes part of a node's text."""
    return "{{" + "".join(f"\n  {line}" for each in statements for line in each.splitlines()) + "\n}}"


def _piece(lines: Lines, steps: Sequence[Node], needed_later: set[Node], calls_maths: bool) -> str:
    """A statement that runs `steps` out of line, and binds the values that later steps need."""
    parts = dict.fromkeys(part for step in steps for part in step.parts)
    taken = [lines.texts[part] for part in parts if lines.is_named(part)]
    given = [step for step in steps if step in needed_later]
    statements = _statements(lines, steps, calls_maths, given)
    names = ", ".join(lines.texts[each] for each in given)
    members = " ".join(f"decltype({lines.texts[each]}) m{i};" for i, each in enumerate(given))
    statements += [f"struct Live {{{{ {members} }}}};", f"return Live{{{{{names}}}}};"]
    function = f"[]({', '.join(f'auto {name}' for name in taken)}) {_braced(statements)}"
    return f"const auto [{names}] = callOutOfLine({', '.join([function, *taken])});"


def _statements(
    lines: Lines, steps: Sequence[Node], calls_maths: bool, named: Sequence[Node] = ()
) -> list[str]:
    start = len(lines.lines)
    for step in steps:
        prefix = "called::" if calls_maths and step.op in LIBRARY else ""
        lines.add_value(step, f"{prefix}{step.code}", is_named=step in named)
    return lines.lines[start:]


def as_lambda(steps: Sequence[Node], arguments: Sequence[Node], result: Node, type: str | None = None) -> str:
    """Prints a lambda from `arguments` to `result`.

    In `steps`, each step comes after its parts. If `type` is given, the arguments and the result have it.
    """
    lines = Lines(steps, [result], "t")
    parameters = ", ".join(f"{type or 'auto'} {lines.name(each)}" for each in arguments)
    _statements(lines, [step for step in steps if not step.parts], False)  # Literals need no statement.
    steps = [step for step in steps if step.parts]
    calls_maths = sum(step.op in LIBRARY for step in steps) > _MOST_INLINED_MATHS

    if len(steps) <= _STEPS_IN_A_PIECE:
        statements = _statements(lines, steps, calls_maths)
    else:
        statements = []
        for start in range(0, len(steps), _STEPS_IN_A_PIECE):
            end = start + _STEPS_IN_A_PIECE
            needed_later = {result, *(part for step in steps[end:] for part in step.parts)}
            statements.append(_piece(lines, steps[start:end], needed_later, calls_maths))

    returned = lines.texts[result] if type is None else f"{type}({lines.texts[result]})"
    text = f"[]({parameters}) {_braced([*statements, f'return {returned};'])}"
    return text if sum(map(_cost, steps)) <= _MOST_INLINED_COST else f"outOfLine({text})"
