from typing import Generic, NamedTuple, TypeVar

_A = TypeVar("_A")

class TopK(NamedTuple, Generic[_A]):
    values: _A
    indices: _A

class Sorted(NamedTuple, Generic[_A]):
    values: _A
    indices: _A

class TopKLogprobs(NamedTuple, Generic[_A]):
    logprobs: _A
    indices: _A
    logsumexp: _A

class Neighbours(NamedTuple, Generic[_A]):
    distances: _A
    indices: _A

class Routing(NamedTuple, Generic[_A]):
    weights: _A
    indices: _A

class ExpertGroups(NamedTuple, Generic[_A]):
    slots: _A
    block_experts: _A
    total: _A

class CheckedSample(NamedTuple, Generic[_A]):
    tokens: _A
    valid: _A

class ScoredSample(NamedTuple, Generic[_A]):
    tokens: _A
    logprobs: _A
    ranks: _A
    top_logprobs: _A
    top_tokens: _A
    valid: _A

class CheckedVerdict(NamedTuple, Generic[_A]):
    tokens: _A
    accepted: _A
    valid: _A

class Verdict(NamedTuple, Generic[_A]):
    tokens: _A
    accepted: _A

class TokenLogprobs(NamedTuple, Generic[_A]):
    logprobs: _A
    logsumexp: _A
    entropy: _A
    rank: _A

class LossAndGradient(NamedTuple, Generic[_A]):
    losses: _A
    gradient: _A

class NormedAndTotal(NamedTuple, Generic[_A]):
    normed: _A
    total: _A

class Quantised(NamedTuple, Generic[_A]):
    values: _A
    scales: _A

class QuantisedAndTotal(NamedTuple, Generic[_A]):
    values: _A
    scales: _A
    total: _A

class RmsNormGradients(NamedTuple, Generic[_A]):
    dx: _A
    dweight: _A

class LayerNormGradients(NamedTuple, Generic[_A]):
    dx: _A
    dweight: _A
    dbias: _A

ALL: tuple[type, ...]
