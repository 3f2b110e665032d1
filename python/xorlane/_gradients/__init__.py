"""The built-in functions' derivatives, each stated once for PyTorch and JAX.

rules.py says what a rule is, and backprop.py applies the rules to a call. The other files have the rules.
backprop.py imports scans.py and segments.py, since their row operations import this package themselves.
"""

from . import losses, norms, reductions, selection, softmax  # noqa: F401
