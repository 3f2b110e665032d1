"""Times a training step of unmodified models under torch.compile, with Inductor and with xorlane's back end.

The models have two layers, random weights and bf16. Each pair of a model and a back end has a process of its
own. The processes of a group compile at the same time, and are then timed in turn.
"""

import multiprocessing
import re
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from threading import Barrier
from typing import Any, NamedTuple

import torch

from .results import describe

BACK_ENDS = ("inductor", "xorlane")
_PRODUCTS = re.compile("gemm|nvjet|cutlass|sdpa|flash|fmha|cudnn|conv", re.IGNORECASE)
Loss = Callable[[Callable[..., Any]], torch.Tensor]  # Takes the compiled model.


@dataclass(frozen=True)
class Text:
    """A model from transformers."""

    architecture: str
    head: str
    tokens: tuple[int, int]
    sizes: dict[str, Any]

    def build(self) -> tuple[torch.nn.Module, Loss]:
        import transformers

        config = transformers.AutoConfig.for_model(self.architecture, use_cache=False, **self.sizes)
        model = getattr(transformers, f"AutoModelFor{self.head}").from_config(config)
        tokens = torch.randint(config.vocab_size, self.tokens)
        return model, lambda compiled: compiled(input_ids=tokens, labels=tokens).loss


@dataclass(frozen=True)
class Images:
    """A model from timm."""

    architecture: str
    sizes: dict[str, Any]

    def build(self) -> tuple[torch.nn.Module, Loss]:
        import timm

        images, labels = torch.randn(64, 3, 224, 224, dtype=torch.bfloat16), torch.randint(1000, (64,))
        model = timm.create_model(self.architecture, **self.sizes)
        return model, lambda compiled: torch.nn.functional.cross_entropy(compiled(images), labels)


def _decoder(architecture: str, tokens: tuple[int, int], width: int, inner: int, **more: Any) -> Text:
    heads = {"head_dim": 128, "num_attention_heads": 16, "num_key_value_heads": 8}
    sizes = {"num_hidden_layers": 2, "hidden_size": width, "intermediate_size": inner}
    return Text(architecture, "CausalLM", tokens, heads | sizes | more)


_BERT = {"num_hidden_layers": 2, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
_EXPERTS = {"num_local_experts": 8, "num_experts_per_tok": 2, "experts_implementation": "grouped_mm"}
# All the models of a group fit in an H100's memory together.
GROUPS: list[dict[str, Text | Images]] = [
    {
        "qwen3": _decoder("qwen3", (4, 2048), 1024, 3072),
        "gemma2": _decoder("gemma2", (4, 2048), 2304, 9216),
        "bert": Text("bert", "MaskedLM", (32, 512), _BERT),
    },
    {
        "llama": _decoder("llama", (2, 2048), 2048, 5632),
        "gpt_oss": _decoder("gpt_oss", (2, 1024), 1024, 1024, vocab_size=32768, **_EXPERTS),
        "gpt2": Text("gpt2", "CausalLM", (4, 1024), {"num_hidden_layers": 2}),
        "t5": Text("t5", "Seq2SeqLM", (8, 512), {"num_layers": 2, "decoder_start_token_id": 0}),
        "vit": Images("vit_base_patch16_224", {"depth": 2}),
        "convnextv2": Images("convnextv2_tiny", {"depths": (1, 1, 1, 1)}),
        "swin": Images("swin_tiny_patch4_window7_224", {"depths": (2, 2), "num_heads": (3, 6)}),
    },
]


class Step(NamedTuple):
    milliseconds: float
    outside_products: float  # The milliseconds of the kernels that are not products or attention.
    peak_gib: float
    first_seconds: float


def _measure(source: Text | Images, back_end: str, ready: Barrier, turn: AbstractContextManager[Any]) -> Step:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)

    def step() -> None:
        model.zero_grad()
        loss_of(compiled).backward()
        torch.cuda.synchronize()

    try:
        with torch.device("cuda"):
            model, loss_of = source.build()
        compiled = torch.compile(model.to(torch.bfloat16).train(), backend=back_end, dynamic=False)
        start = time.monotonic()
        step()
        first = time.monotonic() - start
        torch.cuda.empty_cache()
    finally:
        ready.wait()
    with turn:
        step()
        torch.cuda.reset_peak_memory_stats()
        steps = 3
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for _ in range(steps):
                step()
        torch.cuda.empty_cache()
    times = {event.key: event.self_device_time_total / 1e3 / steps for event in profile.key_averages()}
    outside = sum(each for name, each in times.items() if not _PRODUCTS.search(name))
    return Step(sum(times.values()), outside, torch.cuda.max_memory_allocated() / 2**30, first)


def run(only: str) -> int:
    """Prints a line for each model whose name matches and each back end, and returns the exit status."""
    context, status = multiprocessing.get_context("spawn"), 0
    print(f"{'':22}{'step, ms':>10}{'outside products':>18}{'peak, GiB':>11}{'first step, s':>15}")
    for group in GROUPS:
        pairs = [(name, each) for name in group if re.search(only, name) for each in BACK_ENDS]
        if not pairs:
            continue
        with context.Manager() as manager, ProcessPoolExecutor(len(pairs), context) as pool:
            ready, turn = manager.Barrier(len(pairs)), manager.Lock()
            steps = [pool.submit(_measure, group[name], each, ready, turn) for name, each in pairs]
            for (name, back_end), future in zip(pairs, steps, strict=True):
                try:
                    figures = "{:10.2f}{:18.2f}{:11.2f}{:15.1f}".format(*future.result())
                except Exception as error:
                    figures, status = f"FAILED ({describe(error)})", 1
                print(f"{name:12}{back_end:10}{figures}", flush=True)
    return status
