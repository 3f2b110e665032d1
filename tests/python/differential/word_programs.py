"""Draws a row operation that also uses partners, gathers, random numbers, bit casts and the small floats."""

import operator

import ml_dtypes
import numpy as np
from row_programs import Program, each
from xorlane import row


def uniform(seed, index, col):
    """What docs/row-language.md says that `random` gives."""
    words, key = [col // 4, 0, index, 0], [seed % 2**32, (seed >> 32) % 2**32]
    for _ in range(10):
        a, b = divmod(0xD2511F53 * words[0], 2**32), divmod(0xCD9E8D57 * words[2], 2**32)
        words = [b[0] ^ words[1] ^ key[0], b[1], a[0] ^ words[3] ^ key[1], a[1]]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return (words[col % 4] >> 9) / 2**23


class WordProgram(Program):
    def __init__(self, seed, shape, real):
        super().__init__(seed, shape, real)
        self.columns, self.rows = np.arange(shape[1]), np.arange(shape[0])[:, None]
        self.arguments += [
            (self.random.integers(-32, 33, size) / 8).astype(real) for size in ((3, 4), (shape[0], 3))
        ]
        self.add(lambda: row.index, (), self.rows.astype(object))

    def draw_partner(self):
        x = self.pick([self.integer, self.real])(by_element=True)
        mask = int(self.random.integers(1, 2 ** self.random.integers(1, 9)))

        def swapped(values):
            padded = np.zeros((self.shape[0], 512), np.asarray(values).dtype)
            padded[:, self.columns] = values
            return padded[:, self.columns ^ mask]

        error = swapped(x.error) if x.is_float else None
        self.add(lambda x: row.partner(x, mask), (x,), swapped(x.want), error, x.is_unsigned)

    def draw_random(self):
        seed = self.earlier(lambda step: not step.is_float and not step.is_by_element)
        want = each(uniform, seed.want, self.rows.astype(object), self.columns.astype(object))
        # Multiples of 1/8 stay exact in the steps that take an exact value.
        eighths = lambda seed: row.floor(row.random(seed) * 64) / 8  # noqa: E731
        self.add(eighths, (seed,), np.floor(want.astype(np.float64) * 64) / 8, 0, is_by_element=True)

    def draw_gather(self):
        """Two of the five indices are out of range."""
        index = self.with_literal(operator.mod, operator.mod, self.integer(), 5)
        at, (table, lookup) = index.want.astype(int), self.arguments[-2:]
        if index.is_by_element:
            want = np.pad(lookup, ((0, 0), (0, 2)))[self.rows, at]
            self.add(lambda at: row.gather(self.lookup, at), (index,), np.float64(want), 0)
        else:
            want = np.pad(table, ((0, 2), (0, 0)))[at, self.columns % 4]
            self.add(lambda at: row.gather(self.table, at), (index,), np.float64(want), 0, is_by_element=True)

    def draw_bits(self):
        x = self.real(is_exact=True)
        size = np.float32(abs(x.want) + 1)
        self.add(lambda x: row.bitcast(abs(x) + 1, "int32"), (x,), size.view(np.int32).astype(object))
        self.add(lambda x: row.e8m0_ceil(abs(x) + 1), (x,), 2 ** np.ceil(np.log2(np.float64(size))), 0)
        rounded = np.clip(x.want, -6, 6).astype(ml_dtypes.float4_e2m1fn).astype(np.float64)
        self.add(lambda x: row.cast(x, "float4_e2m1fn") / 2, (x,), rounded / 2, 0)

    def draw(self, steps, verbs):
        words = [self.draw_partner, self.draw_random, self.draw_gather, self.draw_bits]
        for i in range(verbs):
            words[i % len(words)]()
            self.pick(words)()
            super().draw(steps // verbs, 1)

    def function(self):
        drawn = super().function()

        def with_tables(
            x,
            by_column: row.ByColumn,
            by_row: row.ByRow,
            a,
            b,
            c: row.ByRow,
            table: row.Table,
            lookup: row.Lookup,
        ):
            self.table, self.lookup = table, lookup
            return drawn(x, by_column, by_row, a, b, c)

        return with_tables
