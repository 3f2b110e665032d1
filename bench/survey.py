#!/usr/bin/env python3
"""Prints random cases for `run.py --cases`, to find the shapes that nobody tuned for.

Each has 40 to 256 MB in rows of 2 to 4 million elements, and a quarter lie along an outer axis. The goal is
1.2 times the floor; for top-k 1.6, or 2.5 above k = 32. A floor that only reads leaves out the results, so
the goal grows by their share of the bytes.
"""

import argparse
import math
import random

OPERATIONS = {
    "softmax": 3,
    "log_softmax": 1,
    "topk": 6,
    "sum": 2,
    "max": 1,
    "argmax": 1,
    "var": 1,
    "logsumexp": 1,
}
TYPE_BYTES = {"f32": 4, "bf16": 2, "f16": 2}
INDEX_BYTES = 8


class Survey(random.Random):
    def size(self, least: float, most: float) -> int:
        """Each order of magnitude is as likely. Half have three significant bits, as a model's do."""
        size = round(least * (most / least) ** self.random())
        dropped = max(size.bit_length() - 3, 0) if self.random() < 0.5 else 0
        return int(size >> dropped << dropped)

    def case(self) -> str:
        (operation,) = self.choices(list(OPERATIONS), list(OPERATIONS.values()))
        dtype, each = self.choice(list(TYPE_BYTES.items()))
        cols = self.size(2, 4e6 if self.random() < 0.3 else 3e5)
        rows = self.size(40e6, 256e6) // each // cols
        inner = [self.size(2, rows)] if self.random() < 0.25 else []
        shape = "x".join(map(str, [rows // math.prod(inner), cols, *inner]))
        if operation == "topk":
            k = self.size(1, max(cols // 4, 1))
            goal, written = 1.6 if k <= 32 else 2.5, k * (each + INDEX_BYTES)
        else:
            k, goal = 0, 1.2
            written = 0 if operation.endswith("softmax") else INDEX_BYTES if operation == "argmax" else each
        return f"{operation},{dtype},{shape},1,{k or ''},{goal * (1 + written / cols / each):.2f},random"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    survey = Survey(options.seed)
    print("op,dtype,shape,axis,k,goal,use", *(survey.case() for _ in range(options.count)), sep="\n")


if __name__ == "__main__":
    main()
