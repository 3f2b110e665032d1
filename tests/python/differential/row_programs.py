"""Draws a row operation at random, with what each of its values must be.

An integer's reference is a Python int. A float's is a float64, with a bound on the kernel's error. Steps that
jump, such as `floor` and comparisons, take only floats whose bound is 0, so no draw is flaky.
"""

import math
import operator
from dataclasses import dataclass

import numpy as np
from xorlane import row

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
LITERALS = [0, 1, -1, 2, 7, -7, 31, 32, 63, 64, 255, 2**31 - 1, -(2**31), 2**32, 0x9E3779B97F4A7C15, -(2**63)]


@dataclass(eq=False)
class Step:
    function: object  # Of traced values, or None for an argument.
    parts: tuple
    want: np.ndarray  # Of rows x columns, rows x 1, or 1 x 1 for a number.
    error: object = None  # None for an integer or a condition.
    is_unsigned: bool = False  # It comes from a uint64.
    is_by_element: bool = False

    @property
    def is_float(self):
        return self.error is not None


def each(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def wrapped(x, is_unsigned):
    if is_unsigned:
        return x if -(2**63) <= x < 2**64 else x % 2**64
    return (x + 2**63) % 2**64 - 2**63


def saturated(x, dtype):
    return min(max(int(x), int(np.iinfo(dtype).min)), int(np.iinfo(dtype).max))


# Each has what is traced, and its meaning for Python's ints.
OF_INTEGERS = [
    *(
        (op, op)
        for op in (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor)
    ),
    (operator.floordiv, lambda a, b: a // b if b else 0),
    (operator.mod, lambda a, b: a % b if b else 0),
    (operator.lshift, lambda a, n: a << n if 0 <= n < 64 else 0),
    (operator.rshift, lambda a, n: a >> (n if 0 <= n < 64 else 64)),
    (row.maximum, max),
    (row.minimum, min),
]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
# Each keeps its argument in its domain.
SMOOTH = [
    *((getattr(row, name), getattr(np, name)) for name in ("atan", "cos", "sin", "tanh")),
    *(
        (
            lambda x, name=name: getattr(row, name)(row.clamp(x, -4, 4)),
            lambda x, name=name: getattr(np, name)(x.clip(-4, 4)),
        )
        for name in ("exp", "exp2", "expm1")
    ),
    *(
        (
            lambda x, name=name: getattr(row, name)(abs(x) + 1),
            lambda x, name=name: getattr(np, name)(abs(x) + 1),
        )
        for name in ("log", "log1p", "log2", "sqrt")
    ),
    (row.erf, np.vectorize(math.erf)),
    (row.sigmoid, lambda x: 0.5 + np.tanh(x / 2) / 2),
    (lambda x: row.rsqrt(abs(x) + 1), lambda x: (abs(x) + 1) ** -0.5),
    *((f, f) for f in (lambda x: (abs(x) + 1) ** 0.3, lambda x: x**2, lambda x: 3 / (abs(x) + 1))),
]


class Program:
    def __init__(self, seed, shape, real):
        self.random = np.random.default_rng(seed)
        self.shape, self.eps = shape, float(np.finfo(real).eps)
        self.group = self.pick([1, 2, 4, 16, 32])
        self.steps = []
        eighths = [self.random.integers(-32, 33, size) / 8 for size in (shape, shape[1:], (shape[0], 1))]
        whole = [self.extreme_integers(size) for size in (shape, shape, (shape[0], 1))]
        self.arguments = [*(x.astype(real) for x in eighths), *whole]
        for x in self.arguments:
            is_float = x.dtype.kind == "f"
            want = np.atleast_2d(x.astype(np.float64 if is_float else object))
            by_element = x is not self.arguments[2] and x is not self.arguments[5]
            self.steps.append(Step(None, (), want, 0 if is_float else None, x.dtype == np.uint64, by_element))
        self.add(lambda: row.col, (), np.arange(shape[1]).astype(object)[None], is_by_element=True)
        self.add(lambda: row.cols, (), np.full((1, 1), shape[1], object))

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def extreme_integers(self, shape):
        limits = np.iinfo(dtype := self.pick([*INTEGERS, "uint64", "int32"]))
        ends = np.array(
            [limits.min, limits.max, limits.max // 2 + 1, 0, 1, 3, 33, -1 if limits.min else 2], dtype
        )
        anything = self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return np.where(self.random.random(shape) < 0.6, self.random.choice(ends, shape), anything)

    def add(self, function, parts, want, error=None, is_unsigned=False, is_by_element=None):
        if is_by_element is None:
            is_by_element = any(part.is_by_element for part in parts)
        self.steps.append(Step(function, parts, want, error, is_unsigned, is_by_element))
        return self.steps[-1]

    def earlier(self, test):
        """Mostly a recent one, so that expressions grow deep and share their parts."""
        found = [step for step in self.steps if test(step)]
        return self.pick(found[-4:] if self.random.random() < 0.4 else found)

    def integer(self, by_element=False):
        return self.earlier(lambda step: not step.is_float and step.is_by_element >= by_element)

    def real(self, by_element=False, is_exact=False):
        return self.earlier(
            lambda step: (
                step.is_float
                and step.is_by_element >= by_element
                and np.max(step.error) <= (0 if is_exact else 1e-3)
            )
        )

    def of_integers(self, traced, meaning, *parts):
        is_unsigned = any(part.is_unsigned for part in parts)
        want = each(lambda *x: wrapped(meaning(*x), is_unsigned), *(part.want for part in parts))
        return self.add(traced, parts, want, is_unsigned=is_unsigned)

    def with_literal(self, traced, meaning, a, literal):
        is_unsigned = a.is_unsigned or literal >= 2**63
        want = each(lambda x: wrapped(meaning(x, literal), is_unsigned), a.want)
        return self.add(lambda x: traced(x, literal), (a,), want, is_unsigned=is_unsigned)

    def cast(self, x, dtype):
        want = each(lambda value: saturated(value, dtype), x.want)
        return self.add(lambda x: row.cast(x, dtype), (x,), want, is_unsigned=dtype == "uint64")

    def of_floats(self, traced, meaning, *parts, ulps=8):
        """The error is that of the parts, each moved to either end of its bound, and `ulps` of rounding."""
        values = [part.want for part in parts]
        want = meaning(*values)
        error = ulps * self.eps * (abs(want) + 1e-30)
        for i, part in enumerate(parts):
            moved = [
                meaning(*values[:i], part.want + sign * part.error, *values[i + 1 :]) for sign in (-1, 1)
            ]
            error = (
                error + np.maximum(*(abs(x - want) for x in moved)) + 2 * len(parts) * np.square(part.error)
            )
        step = self.add(traced, parts, want, error)
        return self.of_floats(row.atan, np.atan, step) if abs(want).max() > 100 else step

    def draw_integer(self):
        a, b, c = self.integer(), self.integer(), self.integer()
        match self.random.integers(10):
            case 0 | 1 | 2:
                self.of_integers(*self.pick(OF_INTEGERS), a, b)
            case 3 | 4 | 5:
                self.with_literal(*self.pick(OF_INTEGERS), a, self.pick(LITERALS))
            case 6:
                self.of_integers(*[self.pick([operator.neg, abs])] * 2, a)
            case 7:
                x = self.cast(self.pick([a, a, self.real(is_exact=True)]), dtype := self.pick(INTEGERS))
                if self.pick([False, True]):
                    self.of_integers(operator.invert, lambda x: 2**64 - 1 - x if dtype == "uint64" else ~x, x)
            case 8:
                self.of_integers(row.clamp, lambda x, low, high: min(max(x, low), high), a, b, c)
            case 9:
                test = self.condition()
                self.of_integers(row.where, lambda holds, a, b: a if holds else b, test, a, b)

    def condition(self):
        """As an integer, 0 or 1."""
        a, b = self.pick(
            [(self.integer(), self.integer()), (self.real(is_exact=True), self.real(is_exact=True))]
        )
        first, second = self.pick(COMPARISONS), self.pick(COMPARISONS)
        join = self.pick([operator.and_, operator.or_, operator.xor])
        want = each(lambda a, b: int(join(first(a, b), not second(a, -1))), a.want, b.want)
        return self.add(lambda a, b: +join(first(a, b), ~second(a, -1)) + 0, (a, b), want)

    def draw_float(self):
        a, b, c, exact = self.real(), self.real(), self.real(), self.real(is_exact=True)
        match self.random.integers(8):
            case 0 | 1:
                self.of_floats(*self.pick(SMOOTH), a)
            case 2 | 3:
                self.of_floats(*[self.pick([operator.add, operator.sub, operator.mul])] * 2, a, b, ulps=1)
            case 4:
                self.of_floats(row.fma, lambda a, b, c: a * b + c, a, b, c, ulps=1)
                self.of_floats(
                    *self.pick([(row.maximum, np.maximum), (row.minimum, np.minimum)]), a, b, ulps=0
                )
            case 5:
                name = self.pick(["ceil", "floor", "rint", "trunc"])
                self.of_floats(getattr(row, name), getattr(np, name), exact, ulps=0)
                self.of_floats(*[self.pick([lambda x: x // 0.75, lambda x: x % -1.5])] * 2, exact, ulps=0)
                self.of_floats(
                    lambda x, s: row.copysign(x, s + 1 / 16),
                    lambda x, s: np.copysign(x, s + 1 / 16),
                    a,
                    exact,
                    ulps=0,
                )
                self.add(
                    lambda x: row.isnan(x) + 2 * row.isinf(x) + 4 * row.isfinite(x),
                    (a,),
                    np.full(a.want.shape, 4, object),
                )
            case 6:
                test = self.condition()
                holds = test.want.astype(bool)
                self.add(
                    row.where,
                    (test, a, b),
                    np.where(holds, a.want, b.want),
                    np.where(holds, a.error, b.error),
                )
            case 7:
                small = self.with_literal(operator.mod, operator.mod, self.integer(), 13)
                dtype = self.pick(["float16", "bfloat16", "float32"])
                self.add(lambda x: row.cast(x, dtype) / 4, (small,), small.want.astype(np.float64) / 4, 0)

    def over(self, fold, x, in_groups):
        """Folds each row, or each group for all its columns."""
        x = np.broadcast_to(x, self.shape)
        if not in_groups:
            return fold(x)[:, None]
        groups = [x[:, start : start + self.group] for start in range(0, self.shape[1], self.group)]
        return np.concatenate([fold(part)[:, None].repeat(part.shape[1], 1) for part in groups], 1)

    def add_fold(self, verb, x, fold, error_of=None, is_unsigned=False):
        in_groups = self.random.random() < 0.3
        want = self.over(fold, x.want, in_groups)
        error = error_of and error_of(lambda y: self.over(lambda y: y.sum(1), y, in_groups))
        traced = (lambda x: row.in_groups(verb, x, self.group)) if in_groups else verb
        self.add(traced, (x,), want, error, is_unsigned, in_groups)

    def draw_integer_verb(self):
        x = self.integer(by_element=True)
        match self.random.integers(4):
            case 0:
                verb, fold = self.pick([(row.max, np.max), (row.min, np.min)])
                self.add_fold(verb, x, lambda x: fold(x, 1), is_unsigned=x.is_unsigned)
            case 1:
                x = self.cast(x, self.pick(INTEGERS))
                xor = lambda x: row.fold(x, 0, operator.xor), np.bitwise_xor
                verb, fold = self.pick([(row.sum, np.add), (row.prod, np.multiply), xor])
                total = lambda y: each(lambda z: wrapped(z, x.is_unsigned), fold.reduce(y, 1))  # noqa: E731
                self.add_fold(verb, x, total, is_unsigned=x.is_unsigned)
            case 2:
                self.add_fold(row.count, x, lambda x: (x != 0).sum(1).astype(object))
            case 3:
                ranked = self.pick([x, self.real(by_element=True, is_exact=True)])
                verb, find = self.pick([(row.argmax, np.argmax), (row.argmin, np.argmin)])
                column = self.over(lambda x: find(x, 1), ranked.want, False)
                index = self.add(verb, (ranked,), column.astype(object), is_by_element=False)
                want = np.take_along_axis(np.broadcast_to(x.want, self.shape), column, 1)
                self.add(row.at, (x, index), want, is_unsigned=x.is_unsigned, is_by_element=False)

    def draw_float_verb(self):
        x = self.real(by_element=True)
        values = np.broadcast_to(x.want, self.shape)
        rounding = 64 * self.eps
        if self.pick([False, True]):
            verb, fold = self.pick(
                [(row.sum, np.sum), (row.mean, np.mean), (row.max, np.max), (row.min, np.min)]
            )
            self.add_fold(
                verb, x, lambda x: fold(x, 1), lambda total: total(x.error + rounding * abs(x.want))
            )
            return
        logsumexp = np.logaddexp.reduce(values, 1, keepdims=True)
        softmax, size = np.exp(values - logsumexp), 1 + abs(values).max()
        verb, want, slope = self.pick(
            [
                (row.logsumexp, logsumexp, 1),
                (row.softmax, softmax, 3),
                (row.log_softmax, values - logsumexp, 2),
                (row.centred, values - values.mean(1, keepdims=True), 2),
                (row.var, values.var(1, keepdims=True), 8 * size),
                (lambda x: row.sum(x * x) / row.cols, np.mean(values**2, 1, keepdims=True), 4 * size),
                (
                    lambda x: row.exponentials(x, x).mean(),
                    np.sum(softmax * values, 1, keepdims=True),
                    4 * size,
                ),
            ]
        )
        error = slope * (np.max(x.error) + rounding * size)
        self.add(verb, (x,), want, error, is_by_element=verb in (row.softmax, row.log_softmax, row.centred))

    def draw(self, steps, verbs):
        for i in range(steps):
            self.pick([self.draw_integer, self.draw_float])()
            if i % (steps // verbs) == 1:
                self.pick([self.draw_integer_verb, self.draw_float_verb])()

    def draw_simplified(self):
        """Adds one of each formula that a pass rewrites."""
        x, y = self.real(by_element=True), self.real(by_element=True)
        by_row = self.of_floats(*[lambda t: abs(t) + 0.75] * 2, self.steps[2], ulps=1)
        peak = lambda x: abs(x).max(1) + 0.5  # noqa: E731
        self.add_fold(lambda x: row.max(abs(x) + 0.5), y, peak, lambda total: total(y.error) + 8 * self.eps)
        self.of_floats(operator.truediv, operator.truediv, x, self.steps[-1], ulps=3)
        self.of_floats(*[lambda y: y / 0.9] * 2, y, ulps=3)
        self.of_floats(
            lambda x, y: x * row.sigmoid(y) + y, lambda x, y: x / (1 + np.exp(-y)) + y, x, y, ulps=64
        )
        self.of_floats(lambda x: row.log(row.exp(x / 32) + 1), lambda x: np.logaddexp(x / 32, 0), x)
        z = self.of_floats(operator.truediv, operator.truediv, x, by_row, ulps=3)
        logs = np.broadcast_to(z.want, self.shape)
        logs = logs - np.logaddexp.reduce(logs, 1, keepdims=True)
        error = 3 * (np.max(z.error) + 64 * self.eps * (1 + abs(z.want).max()))
        self.add(lambda z: row.exp(row.log_softmax(z)), (z,), np.exp(logs), error)
        last = lambda z: row.at(row.log_softmax(z) + row.col, row.cols - 1)  # noqa: E731
        self.add(last, (z,), logs[:, -1:] + self.shape[1] - 1, 16 * error, is_by_element=False)

    def draw_chains(self, rounds):
        """A polynomial of that degree, and a hash whose rounds each use its state twice."""
        x = self.of_floats(
            lambda x: row.tanh(x) * 0.9, lambda x: np.tanh(x) * 0.9, self.real(by_element=True)
        )
        y, state = x, self.cast(self.integer(), "uint64")
        for _ in range(rounds):
            c = self.pick([-0.5, 0.25, 1.0])
            product = self.of_floats(operator.mul, operator.mul, y, x, ulps=1)
            y = self.of_floats(*[lambda y, c=c: y + c] * 2, product, ulps=1)
            mixed = self.of_integers(*[lambda h: h ^ h >> 29] * 2, state)
            state = self.with_literal(operator.mul, operator.mul, mixed, 0xBF58476D1CE4E5B9)

    def results(self, most=16):
        """The last steps that no other uses, so that most of the program counts."""
        used = {part for step in self.steps for part in step.parts}
        return [step for step in self.steps if step.function and step not in used][-most:]

    def function(self):
        results = self.results()

        def drawn(x, by_column: row.ByColumn, by_row: row.ByRow, a, b, c: row.ByRow):
            values = dict(zip(self.steps, (x, by_column, by_row, a, b, c), strict=False))
            for step in self.steps[len(values) :]:
                values[step] = step.function(*(values[part] for part in step.parts))
            return tuple(values[step] for step in results)

        return drawn
