"""The named tuples that functions with several results return.

A field with a default is None unless the call asks for it. The types are in _results.pyi, because Python 3.10
has no generic NamedTuple.
"""

from collections import namedtuple

TopK = namedtuple("TopK", "values indices")
Sorted = namedtuple("Sorted", "values indices")
TopKLogprobs = namedtuple("TopKLogprobs", "logprobs indices logsumexp")
Neighbours = namedtuple("Neighbours", "distances indices")
Routing = namedtuple("Routing", "weights indices")
ExpertGroups = namedtuple("ExpertGroups", "slots block_experts total")
CheckedSample = namedtuple("CheckedSample", "tokens valid")
ScoredSample = namedtuple("ScoredSample", "tokens logprobs ranks top_logprobs top_tokens valid")
Verdict = namedtuple("Verdict", "tokens accepted")
CheckedVerdict = namedtuple("CheckedVerdict", "tokens accepted valid")
TokenLogprobs = namedtuple("TokenLogprobs", "logprobs logsumexp entropy rank", defaults=[None, None])
LossAndGradient = namedtuple("LossAndGradient", "losses gradient")
NormedAndTotal = namedtuple("NormedAndTotal", "normed total")
Quantised = namedtuple("Quantised", "values scales")
QuantisedAndTotal = namedtuple("QuantisedAndTotal", "values scales total", defaults=[None])
RmsNormGradients = namedtuple("RmsNormGradients", "dx dweight", defaults=[None])
LayerNormGradients = namedtuple("LayerNormGradients", "dx dweight dbias", defaults=[None, None])

ALL = (
    TopK,
    Sorted,
    TopKLogprobs,
    Neighbours,
    Routing,
    ExpertGroups,
    CheckedSample,
    ScoredSample,
    Verdict,
    CheckedVerdict,
    TokenLogprobs,
    LossAndGradient,
    NormedAndTotal,
    Quantised,
    QuantisedAndTotal,
    RmsNormGradients,
    LayerNormGradients,
)
