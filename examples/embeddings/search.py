#!/usr/bin/env python3
"""Finds the passages that are nearest to some questions, and checks them against FAISS's exact index.

Needs `pip install torch transformers faiss-cpu`. Without a GPU, it runs on the host back end.
"""

import textwrap

import faiss
import torch
import xorlane
from passages import embed, parser_for, passages_of

QUESTIONS = ["How do I avoid compiling while serving?", "Which element wins a tie?", "Does it run on AMD?"]


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("questions", nargs="*", default=QUESTIONS)
    parser.add_argument("-k", type=int, default=3, help="the passages to find for each question")
    options = parser.parse_args()
    passages = passages_of(options.files)
    if len(passages) < options.k:
        parser.error(f"the files have only {len(passages)} passages")
    keys, queries = embed([*passages, *options.questions]).split([len(passages), len(options.questions)])

    distances, indices = xorlane.nearest(queries, keys, options.k)  # There is no index to build.

    for question, found in zip(
        options.questions, torch.stack([distances, indices], -1).tolist(), strict=True
    ):
        print(question)
        for distance, index in found:
            print(f"  {distance:.3f}  {textwrap.shorten(passages[int(index)], 110)}")

    index = faiss.IndexFlatL2(keys.shape[1])
    index.add(keys.cpu().numpy())
    theirs = [torch.from_numpy(x) for x in index.search(queries.cpu().numpy(), options.k)]
    agrees = indices.cpu().equal(theirs[1]) and distances.cpu().allclose(theirs[0], atol=1e-5)
    print(f"Among {len(passages)} passages, FAISS finds {'the same' if agrees else 'OTHERS'}.")
    return 0 if agrees else 1


if __name__ == "__main__":
    raise SystemExit(main())
