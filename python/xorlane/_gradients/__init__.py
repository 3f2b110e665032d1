"""The built-in functions' derivatives, each stated once for PyTorch and JAX.

rules.py says what a rule is, and backprop.py applies the rules to a call. The other files have the rules.
"""

from . import losses, norms, reductions, scans, selection, softmax  # noqa: F401
