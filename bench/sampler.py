#!/usr/bin/env python3
"""Times the `sample` cases of jobs.csv, by the method of method.py. Every setting is an array by row.

FlashInfer takes part where it is installed, with the functions that an engine would call for the case. It
uses dependent launch, so xorlane is timed with that too, and the verdict is on its better time.
"""

import argparse
import csv
import importlib.util
import math
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import xorlane
from cases import DTYPES
from method import ROTATED_BYTES, microseconds, moving_floor, settle, verdict
from torch import Tensor

DEFAULTS = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
MIXED: list[dict[str, float]] = [
    {"temperature": 0},
    {},
    {"top_p": 0.9},
    {"top_k": 50, "top_p": 0.95},
    {"min_p": 0.1},
]

Inputs = dict[str, Tensor]
Sampler = Callable[[Inputs], Tensor]


def power_law(rows: int, cols: int) -> Tensor:
    """Like a language model's: the nucleus has from one token to thousands."""
    ranks = torch.rand(rows, cols, device="cuda").argsort(1) + 1
    slopes = 1 + 0.3 * 12 ** torch.rand(rows, 1, device="cuda")
    return 20 - slopes * ranks.log() + 0.3 * torch.randn(rows, cols, device="cuda")


DATA: dict[str, Callable[[int, int], Tensor]] = {
    "power law": power_law,
    "flat": lambda *shape: torch.randn(shape, device="cuda"),
    "equal": lambda *shape: torch.zeros(shape, device="cuda"),
    "masked": lambda *shape: power_law(*shape).masked_fill(
        torch.rand(shape, device="cuda") < 0.99, -math.inf
    ),
}


@dataclass(frozen=True)
class Case:
    name: str
    dtype: torch.dtype
    rows: int
    cols: int
    requests: list[dict[str, float]]
    goal: float

    @staticmethod
    def of(line: dict[str, str]) -> "Case":
        options = {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", line["options"])}
        rows, cols = map(int, line["shape"].split("x"))
        name = f"{line['dtype']} {line['shape']} {line['options']}"
        return Case(
            name,
            DTYPES[line["dtype"]],
            rows,
            cols,
            MIXED if "mixed" in options else [options],
            float(line["goal"]),
        )

    def uses(self, setting: str) -> bool:
        return any(setting in request for request in self.requests)

    def inputs(self, logits: Callable[[int, int], Tensor]) -> list[Inputs]:
        def one() -> Inputs:
            requests = [self.requests[row % len(self.requests)] for row in range(self.rows)]
            settings = {
                name: torch.tensor([each.get(name, default) for each in requests], device="cuda")
                for name, default in DEFAULTS.items()
            }
            return {name: x.int() if name == "top_k" else x.float() for name, x in settings.items()} | {
                "logits": logits(self.rows, self.cols).to(self.dtype),
                "seed": torch.randint(2**62, (self.rows,), device="cuda"),
            }

        size = self.rows * self.cols * self.dtype.itemsize
        return [one() for _ in range(min(32, max(4, math.ceil(ROTATED_BYTES / size))))]


def kept(given: Inputs) -> Tensor:
    """The filtered distribution, in float64."""
    temperature, top_k, top_p, min_p = (given[name][:, None] for name in DEFAULTS)
    ordered, order = given["logits"].double().sort(dim=1, descending=True, stable=True)
    weights = ((ordered - ordered[:, :1]) / temperature.clamp(min=1e-9)).exp()
    weights *= (weights >= min_p) & ((torch.arange(order.shape[1], device="cuda") < top_k) | (top_k <= 0))
    weights *= (weights.cumsum(1) - weights < top_p * weights.sum(1, keepdim=True)) | (top_p >= 1)
    return weights.scatter(1, order, weights / weights.sum(1, keepdim=True))


def is_kept(given: Inputs, tokens: Tensor) -> bool:
    """A peer may keep more ties at the edge of top-k, which moves that of top-p by a step of the type."""
    logits = given["logits"]
    least = logits.double().masked_fill(kept(given) == 0, math.inf).amin(1)
    slack = 0.01 + least.abs() * torch.finfo(logits.dtype).eps
    return bool((logits.gather(1, tokens.long()[:, None])[:, 0] >= least - slack).all())


def flashinfer_for(case: Case) -> Sampler:
    from flashinfer import sampling

    def run(given: Inputs) -> Any:
        logits, top_k, top_p = given["logits"], given["top_k"], given["top_p"]
        if not any(case.requests):
            return sampling.sampling_from_logits(logits)
        probs = sampling.softmax(
            logits, given["temperature"].clamp(min=1e-6) if len(case.requests) > 1 else given["temperature"]
        )
        if case.uses("top_k") and case.uses("min_p"):
            probs = sampling.top_k_renorm_probs(probs, torch.where(top_k > 0, top_k, case.cols))
            return sampling.min_p_sampling_from_probs(
                sampling.top_p_renorm_probs(probs, top_p), given["min_p"]
            )
        if case.uses("top_k"):
            return sampling.top_k_top_p_sampling_from_probs(probs, top_k, top_p)
        if case.uses("min_p"):
            return sampling.min_p_sampling_from_probs(probs, given["min_p"])
        return sampling.top_p_sampling_from_probs(probs, top_p)

    return run


def time(name: str, sampler: Sampler, inputs: list[Inputs]) -> float:
    if not is_kept(inputs[0], sampler(inputs[0])):
        print(f"  WRONG RESULT: {name}")
    settle()
    return microseconds(sampler, inputs)


def ours(given: Inputs, **options: Any) -> Tensor:
    return xorlane.sample(**given, **options)


def compare(case: Case) -> str:
    inputs = case.inputs(power_law)
    settle()
    times = {"floor": moving_floor(inputs[0]["logits"].nbytes, 8 * case.rows, len(inputs))}
    times["xorlane"] = time("xorlane", ours, inputs)
    times["dependent"] = time(
        "xorlane", partial(ours, schedule=xorlane.Schedule(dependent_launch=True)), inputs
    )
    if importlib.util.find_spec("flashinfer"):
        times["flashinfer"] = time("flashinfer", flashinfer_for(case), inputs)
    figures = " ".join(f"{name}={each:.2f}" for name, each in times.items())
    times["xorlane"] = min(times["xorlane"], times.pop("dependent"))
    return figures + verdict(case.goal, times)


def vary(case: Case, data: dict[str, Callable[[int, int], Tensor]]) -> str:
    usual, *others = (time(name, ours, case.inputs(logits)) for name, logits in data.items())
    return f"{usual:.2f}, and " + ", ".join(
        f"{name} {each / usual:.2f}x" for name, each in zip(list(data)[1:], others, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("jobs.csv"))
    parser.add_argument("--patterns", action="store_true", help="compare flat, equal and masked rows")
    parser.add_argument(
        "--logits", type=Path, help="compare rows of a matrix that torch.save wrote, at its width"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers' deprecation and tuning notices.

    print(torch.cuda.get_device_name(), "- microseconds a call")
    saved = options.logits and torch.load(options.logits, "cuda")
    for line in csv.DictReader(options.cases.read_text().splitlines()):
        if line["job"] != "sample":
            continue
        torch.manual_seed(0)
        if options.logits:
            case = Case.of(line | {"shape": f"{line['shape'].split('x')[0]}x{saved.shape[1]}"})
            report = vary(
                case,
                {"power law": power_law, "saved": lambda rows, _: saved[torch.randint(len(saved), (rows,))]},
            )
        else:
            case = Case.of(line)
            report = vary(case, DATA) if options.patterns else compare(case)
        print(f"{case.name:52} {report}", flush=True)


if __name__ == "__main__":
    main()
