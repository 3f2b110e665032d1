#!/usr/bin/env python3
"""Decodes SmolLM2-135M-Instruct for requests of different settings, with one call of the sampler a step.

Then it samples each request alone from the same logits, and checks that the text is the same.
Needs `pip install torch transformers`. Runs on the GPU if there is one, and else on the host back end.
"""

import argparse
from dataclasses import asdict, dataclass
from typing import Any

import torch
import xorlane
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer


@dataclass
class Request:
    seed: int
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0


REQUESTS = {
    "What is the capital of France?": Request(1, temperature=0.0),
    "Write a line of verse about the sea.": Request(2, top_p=0.9),
    "Name three fruits.": Request(3, temperature=0.6, top_k=20, top_p=0.95),
    "Begin a story about a robot.": Request(4, temperature=1.3, min_p=0.1, repetition_penalty=1.2),
}


class Sampler:
    """Samples tokens for a batch of requests. Nothing here waits for the GPU."""

    def __init__(self, requests: list[Request], vocabulary: int, device: str) -> None:
        rows = [asdict(request) for request in requests]
        self.settings: Any = {
            name: torch.tensor([row[name] for row in rows], device=device) for name in rows[0]
        }
        self.counts = torch.zeros(len(rows), vocabulary, dtype=torch.int32, device=device)
        self.tokens: list[Tensor] = []

    def step(self, logits: Tensor) -> Tensor:
        tokens = xorlane.sample(logits, position=len(self.tokens), counts=self.counts, **self.settings)[
            :, None
        ]
        self.counts.scatter_add_(1, tokens, torch.ones_like(tokens, dtype=torch.int32))
        self.tokens.append(tokens)
        return tokens


@torch.no_grad()  # type: ignore[untyped-decorator]
def decode(model: Any, prompts: Any, sampler: Sampler, steps: int) -> list[Tensor]:
    """Returns each step's logits."""
    tokens, mask, cache, logits = prompts.input_ids, prompts.attention_mask, None, []
    for _ in range(steps):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        result = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        logits.append(result.logits[:, -1])
        tokens, cache = sampler.step(logits[-1]), result.past_key_values
        mask = torch.cat([mask, torch.ones_like(tokens)], 1)
    return logits


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--save-logits", metavar="FILE", help="for a benchmark case with data=FILE")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).to(device)
    tokenizer = AutoTokenizer.from_pretrained(options.model, padding_side="left")
    chats = [[{"role": "user", "content": prompt}] for prompt in REQUESTS]
    prompts = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
    )
    batch = Sampler(list(REQUESTS.values()), model.config.vocab_size, device)
    logits = decode(model, prompts.to(device), batch, options.steps)
    if options.save_logits:
        torch.save(torch.cat(logits).bfloat16(), options.save_logits)

    are_same = []
    for row, (prompt, request) in enumerate(REQUESTS.items()):
        alone = Sampler([request], model.config.vocab_size, device)
        own = torch.cat([alone.step(each[row : row + 1]) for each in logits], 1)[0]
        are_same.append(torch.equal(own, torch.cat(batch.tokens, 1)[row]))
        text = tokenizer.decode(own).partition(tokenizer.eos_token)[0]
        print(
            f"{prompt}\n  {text!r}\n  {'the same' if are_same[-1] else 'NOT the same'} alone as in the batch"
        )
    return 0 if all(are_same) else 1


if __name__ == "__main__":
    raise SystemExit(main())
