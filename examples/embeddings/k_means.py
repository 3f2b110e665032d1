#!/usr/bin/env python3
"""Clusters passages of text by k-means, and draws the clusters. No step stores the points' distances.

Needs `pip install torch transformers matplotlib tqdm`. Without a GPU, it runs on the host back end.
"""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import torch
import xorlane
from matplotlib.figure import Figure
from passages import embed, parser_for, passages_of
from torch import Tensor
from tqdm import trange


def k_means(points: Tensor, count: int, steps: int) -> tuple[Tensor, Tensor]:
    """Returns the centres and each point's cluster, by Lloyd's algorithm."""
    centres = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]]
    clusters = torch.full((len(points),), -1, device=points.device)
    with trange(steps, desc="k-means") as progress:
        for _ in progress:
            # The nearest centre c has the greatest p.c - |c|^2 / 2.
            closeness = xorlane.products(points, centres, bias=-xorlane.sum_of_squares(centres, -1) / 2)
            before, clusters = clusters, xorlane.argmax(closeness)
            moved = int((clusters != before).sum())
            progress.set_postfix(moved=moved)
            if moved == 0:
                break
            sizes = clusters.bincount(minlength=count).unsqueeze(1)
            sums = torch.zeros_like(centres).index_add(0, clusters, points)
            centres = torch.where(sizes > 0, sums / sizes, centres)
    return centres, clusters


def draw(points: Tensor, centres: Tensor, clusters: Tensor, titles: Sequence[str], path: Path) -> None:
    """Shows the points in the plane in which the centres differ most."""
    plane = torch.linalg.svd(centres - centres.mean(0), full_matrices=False).Vh[:2]
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    axes = figure.subplots()
    for cluster, title in enumerate(titles):
        axes.scatter(*(points[clusters == cluster] @ plane.T).T.cpu(), s=14, label=title)
    axes.set(xticks=[], yticks=[], title=f"{len(points)} passages")
    legend = figure.legend(loc="outside right center", title="The passage nearest to each centre")
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(path)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--clusters", type=int, default=8)
    parser.add_argument("--steps", type=int, default=30, help="the most steps to take")
    parser.add_argument("--picture", type=Path, default=Path("clusters.png"))
    options = parser.parse_args()
    passages = passages_of(options.files)
    if not 2 <= options.clusters <= len(passages):
        parser.error(f"--clusters must be from 2 to the number of passages, which is {len(passages)}")
    points = embed(passages)

    centres, clusters = k_means(points, options.clusters, options.steps)

    typical = xorlane.nearest(centres, points, 1).indices.flatten().tolist()
    titles = [textwrap.shorten(passages[index], 60) for index in typical]
    for size, title in zip(clusters.bincount(minlength=len(titles)).tolist(), titles, strict=True):
        print(f"{size:5}  {title}")
    draw(points, centres, clusters, titles, options.picture)
    print(f"Wrote {options.picture}.")


if __name__ == "__main__":
    main()
