"""The backward passes of users' operations.

shares.py finds each element's share of an input's gradient, from a user's backward function or else by
differentiating the graph (differentiate.py). sums.py adds up the shares of an input that was broadcast, and
tables.py those of one that is gathered from. saving.py moves verbs into the forward pass. operations.py makes
operations of all that, which PyTorch's and JAX's autograd call. fused.py joins a loss and its backward pass
in one kernel.
"""
