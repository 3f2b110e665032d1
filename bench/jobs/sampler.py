"""The sampler. Every setting is passed as an array with one value for each row, as a server would.

A case's options are the settings of all its rows. With `mixed=1`, the rows cycle through five requests.
Its `data` is a key of OTHER_LOGITS, or the path of a matrix that `torch.save` wrote, whose rows are drawn.
`sample_by_slot` keeps the settings in an engine's tables, with a bias on `biased` tokens of each request,
and a frequency penalty on the share `penalised` of the requests.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import xorlane
from torch import Tensor

from ..case import Case
from .job import DTYPES, Check, Job, Run, bytes_of, is_close, widened

_DEFAULTS = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
_MIXED: list[dict[str, float]] = [
    {"temperature": 0},
    {},
    {"top_p": 0.9},
    {"top_k": 50, "top_p": 0.95},
    {"min_p": 0.1},
]


def _power_law(rows: int, cols: int) -> Tensor:
    """Logits like a language model's: top-p keeps from one token to thousands."""
    ranks = torch.rand(rows, cols).argsort(1) + 1
    slopes = 1 + 0.3 * 12 ** torch.rand(rows, 1)
    return 20 - slopes * ranks.log() + 0.3 * torch.randn(rows, cols)


OTHER_LOGITS: dict[str, Callable[[int, int], Tensor]] = {
    "flat": lambda *shape: torch.randn(shape),
    "equal": lambda *shape: torch.zeros(shape),
    "masked": lambda *shape: _power_law(*shape).masked_fill(torch.rand(shape) < 0.99, -math.inf),
}


def _logits(case: Case) -> Tensor:
    rows, cols = case.shape
    if case.data is None:
        return _power_law(rows, cols)
    if case.data in OTHER_LOGITS:
        return OTHER_LOGITS[case.data](rows, cols)
    saved = torch.load(case.data, torch.get_default_device())
    if saved.shape[1] != cols:
        raise ValueError(f"the rows of {case.data} have {saved.shape[1]} logits, not {cols}")
    return saved[torch.randint(len(saved), (rows,))]


def _requests(options: dict[str, float]) -> list[dict[str, float]]:
    return _MIXED if "mixed" in options else [options]


def settings_in_use(options: dict[str, float]) -> set[str]:
    return {name for request in _requests(options) for name in request}


def _inputs(case: Case) -> list[Tensor]:
    """The logits, the settings in the order of _DEFAULTS, and the seeds."""
    rows, requests = case.shape[0], _requests(case.options)
    settings = [
        torch.tensor(
            [requests[row % len(requests)].get(name, default) for row in range(rows)],
            dtype=torch.int32 if name == "top_k" else torch.float32,
        )
        for name, default in _DEFAULTS.items()
    ]
    return [_logits(case).to(DTYPES[case.dtype]), *settings, torch.randint(2**62, (rows,))]


def _by_name(inputs: Sequence[Tensor]) -> dict[str, Any]:
    names = (
        "logits",
        *_DEFAULTS,
        "seed",
        "slots",
        "bias_tokens",
        "bias_values",
        "counts",
        "frequency_penalty",
    )
    return dict(zip(names, inputs, strict=False))


def _ours(*inputs: Tensor, schedule: xorlane.Schedule, **_: float) -> Any:
    return xorlane.sample(**_by_name(inputs), schedule=schedule)


def _kept_weights(logits: Tensor, settings: list[Tensor], in_use: set[str]) -> Tensor:
    """Each token's unnormalised probability, or 0 where a filter removes it. Sorts only if a filter must."""
    temperature, top_k, top_p, min_p = (each[:, None] for each in settings)
    weights = (logits / temperature.clamp(min=1e-6) if "temperature" in in_use else logits).softmax(1)
    if "min_p" in in_use:
        weights = weights * (weights >= min_p * weights.amax(1, keepdim=True))
    if not in_use & {"top_k", "top_p"}:
        return weights
    weights, order = weights.sort(dim=1, descending=True, stable=True)
    if "top_k" in in_use:
        weights = weights * ((torch.arange(order.shape[1], device=order.device) < top_k) | (top_k <= 0))
    if "top_p" in in_use:
        totals = weights.cumsum(1)
        weights = weights * ((totals - weights < top_p * totals[:, -1:]) | (top_p >= 1))
    return weights.scatter(1, order, weights)


def _formula(*inputs: Tensor, **options: float) -> Tensor:
    """Draws by an exponential race: the largest weight over an exponential variate wins."""
    weights = _kept_weights(inputs[0].float(), list(inputs[1:5]), settings_in_use(options))
    return (weights / torch.empty_like(weights).exponential_()).argmax(1)


def _check_tokens(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    """Checks that each token passes its row's filters. The tests check the distribution.

    A peer may keep more ties at the edge of top-k, which moves the edge of top-p by one step of the type.
    """
    logits = inputs[0]
    weights = _kept_weights(logits.double(), inputs[1:5], settings_in_use(case.options))
    least = logits.double().masked_fill(weights == 0, math.inf).amin(1)
    least -= 0.01 + least.abs() * torch.finfo(logits.dtype).eps
    return lambda results: bool((logits.gather(1, results[0].long()[:, None])[:, 0] >= least).all())


def _tables(case: Case) -> list[Tensor]:
    """The inputs in the order of `_by_name`, for an engine all of whose slots are in use."""
    (rows, cols), biased = case.shape, case.options["biased"]
    return [
        *_inputs(case),
        torch.randperm(rows).int(),
        torch.randint(cols, (rows, biased), dtype=torch.int32),
        torch.randn(rows, biased),
        (torch.rand(rows, cols) < 0.002).int(),
        0.5 * (torch.arange(rows) < rows * case.options["penalised"]),
    ]


def _read_of_tables(inputs: list[Tensor]) -> int:
    """A row with no penalty need not read its counts."""
    counts, penalties = inputs[-2:]
    return bytes_of(inputs) - bytes_of([counts[penalties == 0]])


def _gathered(inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs of the plain call that does the same as the call by slot."""
    slots = _by_name(inputs)["slots"]
    *settings, tokens, values, counts, penalties = (x[slots] for x in inputs[1:] if x is not slots)
    logits = widened(inputs[0]).scatter_add(1, tokens.long(), values) - counts * penalties[:, None]
    return [logits, *settings]


def _with_logprobs(*inputs: Tensor, **options: Any) -> tuple[Tensor, ...]:
    tokens, logs = _formula(*inputs, **options), widened(inputs[0]).log_softmax(1)
    own = logs.gather(1, tokens[:, None])
    return tokens, own[:, 0], (logs >= own).sum(1), *logs.topk(options["top_n"])


def _check_logprobs(formula: Run, case: Case, inputs: list[Tensor]) -> Check:
    check_tokens, logs = _check_tokens(formula, case, inputs), inputs[0].double().log_softmax(1)
    best = logs.topk(case.options["top_n"]).values

    def check(results: list[Tensor]) -> bool:
        own = logs.gather(1, results[0].long()[:, None])
        are_close = is_close(case, results[1], own[:, 0]) and is_close(case, results[3], best)
        return check_tokens(results) and are_close and results[2].equal((logs >= own).sum(1))

    return check


JOBS = {
    "sample": Job(_inputs, _ours, _formula, _check_tokens, suits_torch_compile=False),
    "sample_by_slot": Job(
        _tables,
        _ours,
        lambda *inputs, **options: _formula(*_gathered(inputs), **options),
        lambda formula, case, inputs: _check_tokens(formula, case, _gathered(inputs)),
        suits_torch_compile=False,
        read_bytes=_read_of_tables,
    ),
    "sample_with_logprobs": Job(
        _inputs,
        lambda *inputs, top_n, schedule, **_: xorlane.sample_with_logprobs(
            **_by_name(inputs), top_n=top_n, schedule=schedule
        ),
        _with_logprobs,
        _check_logprobs,
        suits_torch_compile=False,
    ),
}
