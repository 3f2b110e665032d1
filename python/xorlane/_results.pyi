from typing import Generic, NamedTuple, TypeVar

_A = TypeVar("_A")

class TopK(NamedTuple, Generic[_A]):
    values: _A
    indices: _A

class TopKLogprobs(NamedTuple, Generic[_A]):
    logprobs: _A
    indices: _A
    logsumexp: _A

class Routing(NamedTuple, Generic[_A]):
    weights: _A
    indices: _A

class CheckedSample(NamedTuple, Generic[_A]):
    tokens: _A
    valid: _A

class Verdict(NamedTuple, Generic[_A]):
    tokens: _A
    accepted: _A

ALL: tuple[type, ...]
