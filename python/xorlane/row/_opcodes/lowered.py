"""The opcodes that only the passes make. device/row/quick_maths.cuh has their C++.

A graph is differentiated before it is lowered, so only the sigmoid needs a derivative.
"""

from .._graph import Cost, Op
from .verbs import member

# 1 / (1 + exp(-x)). That formula's own derivative would be inf / inf for a very negative x.
SIGMOID = Op(
    "sigmoid", "logistic({0})", lambda g, y, x: (g * (y * (1 - y)),), Cost(13, 2), is_continuous=True
)

# The members by row from which the members by element follow.
PEAK_SHARE = member("peak_share", "{0}.peakProbability()", None)
PIVOT = member("pivot", "{0}.pivot()", None)
MEAN_FROM_PIVOT = member("mean_from_pivot", "{0}.meanFromPivot()", None)

ROOT_OF_EXP = Op("root_of_exp", "rootOfExp({0})", cost=Cost(2, 1), is_continuous=True)
QUICK_TANH = Op("quick_tanh", "tanhByRatio({0})", cost=Cost(13, 1), is_continuous=True)
UNIT_FOR = Op("unit_for", "unitFor({0})", cost=Cost(3), is_continuous=True)
CORRECTED_QUOTIENT = Op("corrected_quotient", "correctedQuotient({0}, {1}, {2})", cost=Cost(5))
RECIPROCAL = Op("reciprocal", "reciprocal({0})", cost=Cost(1, 1))
ROUGH_RSQRT = Op("rough_rsqrt", "reciprocalRoot({0})", cost=Cost(4, 1))
ROUGH_LOG2 = Op("rough_log2", "roughLog2({0})", cost=Cost(4, 1))
ROUGH_SIGMOID = Op("rough_sigmoid", "roughLogistic({0})", cost=Cost(4, 2))
