#!/usr/bin/env python3
"""A small continuous-batching loop: requests with different settings join a batch, run, and leave it.

As in an engine, each request has a slot in tables of settings, and a step's rows name their slots. All that
follows the model in a step is one CUDA graph: the bias, penalties and filters, the draw, its log-probability,
and the update of the tables. Then each request runs again alone, and must give the same text.

Needs `pip install torch transformers`. Without a GPU, it runs on the host back end and captures no graph.
"""

import argparse
import math
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import xorlane
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

SLOTS = 8
MOST_BIASED = 16
# Each setting's value when it is off. Its type in PyTorch is that of its table.
DEFAULTS = {"seed": 0, "temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}


@dataclass
class Request:
    prompt: str
    arrives_at: int  # The step from which it may join the batch.
    length: float  # Its most new tokens, as a share of --steps.
    settings: dict[str, float]
    bias: dict[str, float] = field(default_factory=dict)  # By word. It applies to the word's first token.


REQUESTS = [
    Request("What is the capital of France?", 0, 0.5, {"temperature": 0}),
    Request("Write a line of verse about the sea.", 0, 1, {"seed": 2, "top_p": 0.9}, {" sea": -math.inf}),
    Request("Name three fruits.", 1, 0.7, {"seed": 3, "temperature": 0.6, "top_k": 20}, {" mango": 5}),
    Request("Begin a story about a robot.", 2, 1, {"seed": 4, "min_p": 0.1, "repetition_penalty": 1.2}),
    Request("Why is the sky blue?", 3, 0.8, {"seed": 5, "temperature": 0.8, "top_k": 40, "top_p": 0.95}),
]


class Tail:
    """The end of a decoding step. Its tensors never move, so one graph serves every step and every batch."""

    def __init__(self, rows: int, vocabulary: int, device: torch.device) -> None:
        with device:
            self.logits = torch.zeros(rows, vocabulary)
            self.slots = torch.full((rows,), -1)  # A row that no request uses has the slot -1.
            self.tables: dict[str, Any] = {name: torch.full((SLOTS,), off) for name, off in DEFAULTS.items()}
            self.tables |= {
                "position": torch.zeros(SLOTS, dtype=torch.int64),
                "counts": torch.zeros(SLOTS, vocabulary, dtype=torch.int32),
                "bias_tokens": torch.full((SLOTS, MOST_BIASED), -1),
                "bias_values": torch.zeros(SLOTS, MOST_BIASED),
            }
        self._graph = None
        self._drawn = self._draw()  # No row is in use yet, so this only compiles the kernel.
        if device.type == "cuda":
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._drawn = self._draw()

    def admit(self, slot: int, settings: dict[str, float], bias: dict[int, float]) -> None:
        for name, value in (DEFAULTS | settings | {"position": 0, "counts": 0, "bias_tokens": -1}).items():
            self.tables[name][slot] = value
        for place, (token, value) in enumerate(bias.items()):
            self.tables["bias_tokens"][slot, place], self.tables["bias_values"][slot, place] = token, value

    def step(self, slots: list[int], logits: Tensor) -> Any:
        self.logits[: len(slots)] = logits
        self.slots.copy_(torch.tensor(slots + [-1] * (len(self.slots) - len(slots))))
        if self._graph is None:
            return self._draw()
        self._graph.replay()
        return self._drawn

    def _draw(self) -> Any:
        drawn = xorlane.sample_with_logprobs(self.logits, slots=self.slots, **self.tables)
        # An unused row is not valid, and so adds 0 to slot 0.
        slots, counts = self.slots.clamp(min=0), self.tables["counts"]
        counts.view(-1).index_add_(0, slots * counts.shape[1] + drawn.tokens, drawn.valid.int())
        self.tables["position"].index_add_(0, slots, drawn.valid.long())
        return drawn


@dataclass
class Sequence:
    """A request that has joined the batch."""

    request: Request
    unread: list[int]  # The tokens that the model has not seen yet.
    cache: Any = None
    tokens: list[int] = field(default_factory=list)
    logprob: float = 0.0


class Engine:
    def __init__(self, model: Any, tokenizer: Any, rows: int, steps: int) -> None:
        self.model, self.tokenizer, self.rows, self.steps = model, tokenizer, rows, steps
        self.tail = Tail(rows, model.config.vocab_size, model.device)
        self.logits: list[Tensor] = []

    def serve(self, requests: list[Request]) -> dict[str, Sequence]:
        waiting, free = deque(requests), deque(range(SLOTS))
        running: dict[int, Sequence] = {}  # By slot.
        finished, step = {}, 0
        while waiting or running:
            while waiting and len(running) < self.rows and waiting[0].arrives_at <= step:
                slot = free.popleft()
                running[slot] = self._admit(slot, waiting.popleft())
            if running:
                self._decode(running)
            for slot in [slot for slot, sequence in running.items() if self._is_finished(sequence)]:
                sequence = running.pop(slot)
                finished[sequence.request.prompt] = sequence
                free.append(slot)
            step += 1
        return finished

    def _admit(self, slot: int, request: Request) -> Sequence:
        text, tokenizer = request.prompt, self.tokenizer
        bias = {
            tokenizer.encode(word, add_special_tokens=False)[0]: value for word, value in request.bias.items()
        }
        self.tail.admit(slot, request.settings, bias)
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": text}]
            text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        return Sequence(request, tokenizer.encode(text, add_special_tokens=False))

    def _next_logits(self, sequence: Sequence) -> Tensor:
        """An engine would run the model on the whole batch, with a paged cache. This runs one request."""
        with torch.no_grad():
            result = self.model(
                torch.tensor([sequence.unread], device=self.model.device), past_key_values=sequence.cache
            )
        sequence.cache = result.past_key_values
        return result.logits[0, -1].clone()

    def _decode(self, running: dict[int, Sequence]) -> None:
        self.logits.append(torch.stack([self._next_logits(sequence) for sequence in running.values()]))
        drawn = self.tail.step(list(running), self.logits[-1])
        rows = zip(
            running.values(),
            drawn.tokens.tolist(),
            drawn.logprobs.tolist(),
            drawn.valid.tolist(),
            strict=False,
        )
        for sequence, token, logprob, is_valid in rows:
            if not is_valid:
                raise RuntimeError(f"the model gave no usable logits for {sequence.request.prompt!r}")
            sequence.unread = [token]
            sequence.tokens.append(token)
            sequence.logprob += logprob

    def _is_finished(self, sequence: Sequence) -> bool:
        is_long = len(sequence.tokens) >= sequence.request.length * self.steps
        return is_long or sequence.tokens[-1] == self.tokenizer.eos_token_id


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=32, help="the most new tokens of a request")
    parser.add_argument("--save-logits", metavar="FILE", help="for a benchmark case with data=FILE")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).to(device)
    engine = Engine(model, AutoTokenizer.from_pretrained(options.model), 3, options.steps)
    batched = engine.serve(REQUESTS)
    if options.save_logits:
        torch.save(torch.cat(engine.logits).bfloat16(), options.save_logits)

    are_same = []
    for request in REQUESTS:
        own, alone = batched[request.prompt], engine.serve([replace(request, arrives_at=0)])[request.prompt]
        are_same.append((own.tokens, own.logprob) == (alone.tokens, alone.logprob))
        print(request.prompt)
        print(f"  {engine.tokenizer.decode(own.tokens, skip_special_tokens=True)!r}")
        verdict = "the same" if are_same[-1] else "NOT the same"
        print(f"  log-probability {own.logprob:.2f}, {verdict} alone as in the batch")
    return 0 if all(are_same) else 1


if __name__ == "__main__":
    raise SystemExit(main())
