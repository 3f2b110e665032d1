"""Builds a row operation's source from formulas, and puts back together what PyTorch took apart.

Inductor's graph spells a softmax as a maximum, a difference, an exponential, a sum and a quotient, which
would take two sweeps over the row. `row.exponentials` takes one. Each rule below finds such a spelling.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .table import ABS, ADD, ANY, DIVIDE, EQUAL, EXP, LOG, MULTIPLY, NOT, SAME, SUBTRACT, WHERE

COL, PARTNER = "row.col", "row.partner({0}, {1})"
IN_FIRST_HALF = "(row.col & {0}) == 0"
SUM_OVER_ROWS = "row.sum_over_rows({0})"
MAX, SUM, MEAN = "row.max({0})", "row.sum({0})", "row.mean({0})"
_EXPONENTIALS = "row.exponentials({0})"
_SUM_OF_EXPONENTIALS = "row.exp({0}.log_sum())"
_VERB = re.compile(r"row\.(sum|mean|prod|count|var|max|min|argmax|argmin|exponentials|centred)\(")
_LONGEST_INLINED = 48


@dataclass(frozen=True, eq=False)
class Term:
    """A formula with its operands. Equal Terms of one Builder are one object."""

    text: str
    parts: tuple["Term", ...]
    is_by_element: bool
    number: float | None = None

    @property
    def is_verb(self) -> bool:
        return _VERB.match(self.text) is not None


def in_order(roots: Sequence[Term]) -> list[Term]:
    done: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in done:
            for part in term.parts:
                visit(part)
            done[term] = None

    for root in roots:
        visit(root)
    return list(done)


def _shifted(term: Term) -> Term | None:
    """The x of x - max(x)."""
    if term.text == SUBTRACT and term.parts[1].text == MAX and term.parts[1].parts[0] is term.parts[0]:
        return term.parts[0]
    return None


def _finite_maximum(term: Term) -> Term | None:
    """The x of where(abs(max(x)) == inf, 0, max(x)), which `logsumexp` subtracts."""
    if term.text != WHERE:
        return None
    test, zero, peak = term.parts
    is_test = test.text == EQUAL and test.parts[1].number == math.inf and test.parts[0].text == ABS
    fits = is_test and test.parts[0].parts[0] is peak and zero.number == 0 and peak.text == MAX
    return peak.parts[0] if fits else None


class Builder:
    def __init__(self) -> None:
        self._terms: dict[object, Term] = {}

    def _term(
        self, text: str, parts: tuple[Term, ...], is_by_element: bool, number: float | None = None
    ) -> Term:
        return self._terms.setdefault((text, parts), Term(text, parts, is_by_element, number))

    def name(self, text: str, *, is_by_element: bool) -> Term:
        return self._term(text, (), is_by_element)

    def number(self, x: float) -> Term:
        return self._term(repr(x).replace("inf", "math.inf").replace("nan", "math.nan"), (), False, x)

    def __call__(self, text: str, *parts: Term) -> Term:
        if text == SAME or (
            text in (MULTIPLY, "{0} ** {1}") and parts[1].number == 1 and self._keeps_type(*parts)
        ):
            return parts[0]
        if text == WHERE and parts[0].text == IN_FIRST_HALF:
            parts = (parts[0], self._assuming(parts[1], parts[0], 1), self._assuming(parts[2], parts[0], 2))
        rule = _RULES.get(text)
        if rule and (better := rule(self, *parts)):
            return better
        spreads = text in (IN_FIRST_HALF, PARTNER, "row.centred({0})") or text.endswith("softmax()")
        is_by_element = spreads or (not _VERB.match(text) and any(part.is_by_element for part in parts))
        return self._term(text, parts, is_by_element)

    @staticmethod
    def _keeps_type(x: Term, one: Term) -> bool:
        return isinstance(one.number, int) and x.number is None

    def _assuming(self, term: Term, test: Term, side: int) -> Term:
        """Simplifies one side of a `where`, on which other choices by the same test are already made."""
        own: dict[Term, Term] = {}

        def visit(x: Term) -> Term:
            if not x.parts or not x.is_by_element or x.text == PARTNER or x.is_verb:
                return x
            if x not in own:
                is_made = x.text == WHERE and x.parts[0] is test
                own[x] = visit(x.parts[side]) if is_made else self(x.text, *map(visit, x.parts))
            return own[x]

        return visit(term)

    def finished(self, roots: Sequence[Term]) -> list[Term]:
        """Takes a maximum or a mean from the sweep that finds it anyway."""
        terms = in_order(roots)
        logits = {term.parts[0] for term in terms if term.text == _EXPONENTIALS}
        spread = {term.parts[0] for term in terms if term.text.startswith("row.var(")}
        own: dict[Term, Term] = {}
        for term in terms:
            parts = [own[part] for part in term.parts]
            if term.text == MAX and term.parts[0] in logits:
                own[term] = self("{0}.max()", self(_EXPONENTIALS, *parts))
            elif (
                term.text == SUBTRACT
                and term.parts[0] in spread
                and term.parts[1] is self(MEAN, term.parts[0])
            ):
                own[term] = self("row.centred({0})", parts[0])
            else:
                own[term] = self._term(term.text, tuple(parts), term.is_by_element, term.number)
        return [own[root] for root in roots]


def _sum(make: Builder, x: Term) -> Term | None:
    if x.text == EXP and (logits := _shifted(x.parts[0])):
        return make(_SUM_OF_EXPONENTIALS, make(_EXPONENTIALS, logits))
    # The gradient of a cross-entropy sums a one-hot row, which has at most one term that is not 0.
    hot, factor = x.parts if x.text == MULTIPLY else (x, make.number(1))
    if hot.text != WHERE or hot.parts[0].text != EQUAL or hot.parts[2].number != 0:
        return None
    index, col = sorted(hot.parts[0].parts, key=lambda part: part.text == COL)
    if col.text != COL or any(part.is_by_element for part in (index, factor, hot.parts[1])):
        return None
    is_inside = make("({0} >= 0) & ({0} < row.cols) & ({0} == row.floor({0}))", index)
    return make(
        ADD,
        make(MULTIPLY, make(WHERE, is_inside, *hot.parts[1:]), factor),
        make(MULTIPLY, hot.parts[2], factor),
    )


def _logarithm(make: Builder, x: Term) -> Term | None:
    return make("{0}.log_sum()", *x.parts) if x.text == _SUM_OF_EXPONENTIALS else None


def _quotient(make: Builder, a: Term, b: Term) -> Term | None:
    if b.text == _SUM_OF_EXPONENTIALS and a.text == EXP and _shifted(a.parts[0]) is b.parts[0].parts[0]:
        return make("{0}.softmax()", *b.parts)
    if b.text == ADD and b.parts[1].number == 1 and b.parts[0] is make(EXP, make("-{0}", a)):
        return make(MULTIPLY, a, make("row.sigmoid({0})", a))
    return None


def _difference(make: Builder, a: Term, b: Term) -> Term | None:
    if b.text == "{0}.log_sum()" and _shifted(a) is b.parts[0].parts[0]:
        return make("{0}.log_softmax()", *b.parts)
    return None


def _logsumexp(make: Builder, a: Term, b: Term) -> Term | None:
    if (x := _finite_maximum(b)) and a is make(LOG, make(SUM, make(EXP, make(SUBTRACT, x, b)))):
        return make("{0}.logsumexp()", make(_EXPONENTIALS, x))
    return None


def _tempered(make: Builder, _: Term, a: Term, b: Term) -> Term | None:
    """Inductor turns x / t - max(x / t) into a choice between that and (x - max(x)) / t, which is equal."""
    scaled = _shifted(b)
    if scaled is None or scaled.text not in (MULTIPLY, DIVIDE) or a.text != scaled.text:
        return None
    x, factor = scaled.parts
    return b if _shifted(a.parts[0]) is x and a.parts[1] is factor and (factor.number or 0) > 0 else None


def _any_not_finite(make: Builder, test: Term) -> Term | None:
    """That choice asks whether all of x / t is finite, which its element of the greatest size decides."""
    if test.text != NOT or test.parts[0].text != "{0} & {1}":
        return None
    is_number, is_bounded = test.parts[0].parts
    if is_number.text != EQUAL or (scaled := is_number.parts[0]) is not is_number.parts[1]:
        return None
    if scaled.text not in (MULTIPLY, DIVIDE) or scaled.parts[1].number is None:
        return None
    if is_bounded is not make("{0} != {1}", make(ABS, scaled), make.number(math.inf)):
        return None
    x, factor = scaled.parts
    return make("~row.isfinite({0})", make(scaled.text, make(MAX, make(ABS, x)), factor))


_RULES: dict[str, Callable[..., Term | None]] = {
    SUM: _sum,
    LOG: _logarithm,
    DIVIDE: _quotient,
    SUBTRACT: _difference,
    ADD: _logsumexp,
    WHERE: _tempered,
    ANY: _any_not_finite,
}


def source_of(name: str, parameters: Sequence[str], results: Sequence[Term]) -> str:
    """Prints a function. A value gets a name if it is used twice, or if its formula is long."""
    terms = in_order(results)
    uses = Counter([*results, *results])
    for term in terms:
        for i, part in enumerate(term.parts):
            uses[part] += term.text.count(f"{{{i}}}")
    texts: dict[Term, str] = {}
    needs_brackets = set()
    lines: list[str] = []
    for term in terms:
        text = term.text
        for i, part in enumerate(term.parts):
            if part in needs_brackets:  # An argument of a function needs none.
                text = re.sub(rf"(?<!\w\()(?<!, )\{{{i}\}}|\{{{i}\}}(?![,)])", f"({{{i}}})", text)
        text = text.format(*(texts[part] for part in term.parts))
        if term.parts and (uses[term] > 1 or len(text) > _LONGEST_INLINED):
            lines.append(f"v{len(lines)} = {text}")
            text = f"v{len(lines) - 1}"
        elif re.search(r"^-|[-+*/<>=&|^~]", re.sub(r"\(.*\)|\de[-+]", "", term.text)) or term.text[0] == "(":
            needs_brackets.add(term)
        texts[term] = text
    lines.append(f"return {', '.join(texts[each] for each in results)}")
    return f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)
