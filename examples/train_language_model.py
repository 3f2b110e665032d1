#!/usr/bin/env python3
"""Trains a small transformer twice from the same start: with PyTorch's norms and loss, and with xorlane's.

It learns to continue made-up sequences, in which each token mostly follows from the one before it.
"""

import argparse
import time
from dataclasses import dataclass

import torch
import xorlane.torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 32


@dataclass(frozen=True)
class Size:
    vocabulary: int
    width: int
    layers: int
    sequences: int
    length: int


class Block(nn.Module):
    def __init__(self, width: int, norm: type[nn.RMSNorm]) -> None:
        super().__init__()
        self.before_attention, self.before_mlp = norm(width), norm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.before_attention(x)).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.before_mlp(x))


class Model(nn.Module):
    def __init__(self, size: Size, is_ours: bool) -> None:
        super().__init__()
        library = xorlane.torch if is_ours else nn
        blocks = [Block(size.width, library.RMSNorm) for _ in range(size.layers)]
        self.body = nn.Sequential(
            nn.Embedding(size.vocabulary, size.width), *blocks, library.LayerNorm(size.width)
        )
        self.head = nn.Linear(size.width, size.vocabulary, bias=False)
        self.is_ours = is_ours

    def forward(self, tokens: Tensor) -> Tensor:
        hidden, targets = self.body(tokens[:, :-1]), tokens[:, 1:]
        if self.is_ours:
            return xorlane.torch.linear_cross_entropy(hidden, self.head.weight, targets)
        return functional.cross_entropy(self.head(hidden).float().flatten(0, 1), targets.flatten())


def batch(size: Size, device: str) -> Tensor:
    steps = 1 + (torch.rand(size.sequences, size.length + 1, device=device) < 0.1).long()
    first = torch.randint(size.vocabulary, (size.sequences, 1), device=device)
    return (first + steps.cumsum(1)) % size.vocabulary


def train(size: Size, steps: int, device: str, is_ours: bool) -> list[float]:
    torch.manual_seed(0)
    model = Model(size, is_ours).to(device, torch.bfloat16 if device == "cuda" else torch.float32)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        loss = model(batch(size, device))
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    memory = f", {torch.cuda.max_memory_allocated() / 2**30:.2f} GiB at the peak" if device == "cuda" else ""
    print(f"{'xorlane' if is_ours else 'PyTorch'}: {1e3 * sorted(seconds)[steps // 2]:.1f} ms a step{memory}")
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    options = parser.parse_args()
    # On the CPU, xorlane's kernels are emulated.
    size = Size(50304, 768, 6, 16, 1024) if options.device == "cuda" else Size(64, 32, 1, 2, 16)
    theirs, ours = (train(size, options.steps, options.device, is_ours) for is_ours in (False, True))

    print("step  PyTorch  xorlane")
    for step in sorted({*range(0, options.steps, 10), options.steps - 1}):
        print(f"{step:4} {theirs[step]:8.4f} {ours[step]:8.4f}")
    gap = max(abs(a - b) / a for a, b in zip(theirs, ours, strict=True))
    print(f"The losses differ by at most {gap:.2%}.")
    if not gap < 0.02:
        raise SystemExit("That is more than rounding explains.")


if __name__ == "__main__":
    main()
