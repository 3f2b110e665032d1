#!/usr/bin/env python3
"""The KL divergence between two rows of logits as an operation, with its gradient. Checks it against f64."""

import numpy as np
import xorlane
from xorlane import row
from xorlane.row import Value


@xorlane.row_operation
def kl_divergence(student: Value, teacher: Value) -> Value:
    """KL(softmax(teacher) || softmax(student)) for each row, in one read of each input."""
    p, q = row.exponentials(teacher, teacher - student), row.exponentials(student)
    return row.cast(p.mean() - (p.max() - q.max()) - (p.log_sum() - q.log_sum()), "float32")


@kl_divergence.backward
def _(grad: Value, student: Value, teacher: Value) -> tuple[Value, None]:
    return grad * (row.softmax(student) - row.softmax(teacher)), None


def main() -> None:
    student, teacher = np.random.default_rng(0).normal(0, 3, (2, 4, 50257)).astype(np.float32)
    log_q, log_p = (x - np.logaddexp.reduce(x, 1, np.float64, keepdims=True) for x in (student, teacher))
    got = kl_divergence(student, teacher)
    np.testing.assert_allclose(got, (np.exp(log_p) * (log_p - log_q)).sum(1), rtol=1e-5)
    print("The divergences agree with f64:", got)


if __name__ == "__main__":
    main()
