#!/usr/bin/env python3
"""Discounted returns and generalised advantage estimates as scans. Checks them against a loop in f64."""

import numpy as np
import xorlane
from xorlane import row
from xorlane.row import Value


def discounted(terms: Value, discounts: Value) -> Value:
    """Solves total[t] = terms[t] + discounts[t] * total[t + 1].

    Each step is the line total -> discount * total + term. Two lines in turn make a line, which is what the
    scan combines. It runs from the last step to the first, so `later` comes before `own`.
    """
    _, total = row.scan(
        (discounts, terms),
        (1, 0),
        lambda later, own: (own[0] * later[0], own[0] * later[1] + own[1]),
        reverse=True,
    )
    return total


@xorlane.row_operation
def returns(rewards: Value, ends: Value, *, gamma: float = 0.99) -> Value:
    """Each step's discounted sum of rewards, up to the end of its episode."""
    return discounted(rewards, row.where(ends, 0, gamma))


@xorlane.row_operation
def advantages(
    rewards: Value,
    values: Value,
    next_values: Value,
    ends: Value,
    *,
    gamma: float = 0.99,
    decay: float = 0.95,
) -> Value:
    """Generalised advantage estimates, in one read of each input."""
    discounts = row.where(ends, 0, gamma)
    return discounted(rewards + discounts * next_values - values, discounts * decay)


def by_a_loop(terms: np.ndarray, discounts: np.ndarray) -> np.ndarray:
    totals = terms.astype(np.float64)
    for t in reversed(range(len(terms) - 1)):
        totals[t] += discounts[t] * totals[t + 1]
    return totals


def main() -> None:
    random = np.random.default_rng(0)
    steps, environments = 2048, 8  # Time comes first, as in a rollout buffer.
    rewards, values, next_values = random.normal(size=(3, steps, environments)).astype(np.float32)
    ends = random.random((steps, environments)) < 0.005
    discounts = np.where(ends, 0, 0.99)

    got = returns(rewards, ends, axis=0)
    np.testing.assert_allclose(got, by_a_loop(rewards, discounts), atol=1e-4)
    wanted = by_a_loop(rewards + discounts * next_values - values, discounts * 0.95)
    np.testing.assert_allclose(advantages(rewards, values, next_values, ends, axis=0), wanted, atol=1e-4)
    print("The returns and the advantages agree with f64. The first returns are", got[0])


if __name__ == "__main__":
    main()
