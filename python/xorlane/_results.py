"""Several results. Their types are in _results.pyi, since Python 3.10 has no generic NamedTuple."""

from collections import namedtuple

TopK = namedtuple("TopK", "values indices")
TopKLogprobs = namedtuple("TopKLogprobs", "logprobs indices logsumexp")
Routing = namedtuple("Routing", "weights indices")
CheckedSample = namedtuple("CheckedSample", "tokens valid")
Verdict = namedtuple("Verdict", "tokens accepted")

ALL = (TopK, TopKLogprobs, Routing, CheckedSample, Verdict)
