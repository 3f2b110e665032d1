"""The built-in functions' derivatives, each stated once for PyTorch and JAX.

rules.py says what a rule is, and backprop.py applies the rules to a call. The other files have the rules.
Those of segments.py are row operations, whose own backward passes import this package, so backprop.py imports it.
"""

from . import losses, norms, reductions, scans, selection, softmax  # noqa: F401
