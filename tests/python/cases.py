"""A call of each function, with its options in use, for the tests of PyTorch and of JAX."""

from dataclasses import dataclass, field

import numpy as np
import xorlane as xl
from xorlane import row


@xl.row_operation
def scaled_loss(x, weight: row.ByColumn, target: row.ByRow, *, scale=1.0):
    logits = x * weight * scale
    return row.logsumexp(logits) - row.at(logits, target), row.softmax(logits)


@scaled_loss.backward
def _(of_loss, of_p, x, weight, target, scale):
    p = row.softmax(x * weight * scale)
    of_logits = (of_loss * (p - (row.col == target)) + p * (of_p - row.sum(p * of_p))) * scale
    return of_logits * weight, of_logits * x, None


@xl.row_operation
def summaries(x):
    return row.by_group(row.in_groups(row.max, x, 2)), row.sum_over_rows(x)


@dataclass
class Case:
    """`tensors` says how each array after the first is made, for a first one of A x B x C."""

    function: object
    arguments: tuple = ()
    options: dict = field(default_factory=dict)
    tensors: dict = field(default_factory=dict)
    has_gradient: bool = True
    lead: object = None  # Turns that first array into the function's own, if it takes another kind.

    def others(self, shape, seed):
        random = np.random.default_rng(seed)
        return [make(random, tuple(shape)) for make in self.tensors.values()]

    def __call__(self, x, *others, **more):
        given = dict(zip(self.tensors, others, strict=True))
        return self.function(
            self.lead(x) if self.lead else x, *self.arguments, **given, **self.options, **more
        )


class ProductsCase(Case):
    """The first two arrays are the queries and the keys. Products take no float64."""

    def __call__(self, x, keys, **more):
        vectors = [y.float() if hasattr(y, "float") else y.astype("float32") for y in (x, keys)]
        first = vectors if self.function is xl.nearest else [xl.products(*vectors, scale=0.5)]
        return self.function(*first, *self.arguments, **self.options, **more)


def by_element(random, shape):
    return random.normal(size=shape)


def by_row(random, shape):
    return random.uniform(0.5, 1.5, shape[:-1])


def by_column(random, shape):
    return random.normal(size=shape[2:])


def positions(random, shape):
    return random.integers(1, shape[-1], shape[:-1])


def words(random, shape):
    return positions(random, shape).astype(np.int32)[..., None]


def keeping(random, shape):
    return (random.normal(size=shape[1:]) > 0) | (np.arange(shape[-1]) == 0)


LAYOUT = xl.identity_1d(2, "register", "col") * xl.identity_1d(32, "lane", "row")
CASES = {
    "softmax": Case(xl.softmax, (1,), {"scale": 0.5}),
    "softmax, masked": Case(xl.softmax, (), {"causal": True}, {"mask": by_element, "temperature": by_row}),
    "softmax, scheduled": Case(xl.softmax, (), {"schedule": xl.Schedule(layout=LAYOUT), "temperature": 2}),
    "log_softmax": Case(
        xl.log_softmax, (), {"masked_rows": "zero"}, {"mask": keeping, "lengths": positions, "scale": by_row}
    ),
    "softmax_backward": Case(xl.softmax_backward, (), {}, {"grad": by_element, "lengths": positions}, False),
    "log_softmax_backward": Case(xl.log_softmax_backward, (), {"dim": 0}, {"grad": by_element}, False),
    "nearest": ProductsCase(xl.nearest, (2,), {}, {"keys": by_element}, False),
    "topk, of products": ProductsCase(xl.topk, (2,), {}, {"keys": by_element}, False),
    "rms_norm": Case(xl.rms_norm, (), {"eps": 0.1}, {"weight": by_column}),
    "layer_norm": Case(
        xl.layer_norm, (), {"batch_invariant": True}, {"weight": by_column, "bias": by_column}
    ),
    "add_rms_norm": Case(
        xl.add_rms_norm, (), {"weight_offset": 1}, {"residual": by_element, "weight": by_column}
    ),
    "rms_norm_fp8": Case(xl.rms_norm_fp8, (), {"group": 2}, {"weight": by_column}, False),
    "rms_norm_backward": Case(xl.rms_norm_backward, (), {}, {"x": by_element, "weight": by_column}, False),
    "layer_norm_backward": Case(xl.layer_norm_backward, (), {"dweight": False}, {"x": by_element}, False),
    "token_logprobs": Case(
        xl.token_logprobs, (), {"entropy": True, "softcap": 2}, {"tokens": positions, "temperature": by_row}
    ),
    "token_logprobs, of several": Case(
        xl.token_logprobs,
        (),
        {"rank": True},
        {"tokens": lambda *made: by_element(*made).argsort()[..., :2], "lengths": positions},
    ),
    "token_logprobs_backward": Case(
        xl.token_logprobs_backward, (), {}, {"tokens": positions, "grad_logprobs": by_row}, False
    ),
    "cross_entropy": Case(
        xl.cross_entropy,
        options={"ignore_index": 1, "label_smoothing": 0.1, "z_loss": 0.1, "softcap": 2},
        tensors={"targets": positions, "weight": by_column},
    ),
    "cross_entropy_grad": Case(xl.cross_entropy_grad, (), {}, {"targets": positions, "scale": by_row}, False),
    "weighted_sum": Case(xl.weighted_sum, tensors={"weights": by_row}),
    "weighted_sum, by an index": Case(
        lambda x, **given: xl.weighted_sum(x[0], **given),
        tensors={"weights": by_row, "index": lambda *made: positions(*made) % 4 - 1},
    ),
    "sum": Case(xl.sum, ((0, 2),)),
    "prod": Case(xl.prod, ((0, 2),), {"keepdim": True}),
    "sum_of_squares": Case(xl.sum_of_squares, (None,)),
    "mean": Case(xl.mean, (), {"dim": 1, "keepdims": True}),
    "var": Case(xl.var, (), {"correction": 1}),
    "logsumexp": Case(xl.logsumexp),
    "logsumexp, of several axes": Case(xl.logsumexp, ([2, 0],)),
    "cumsum": Case(xl.cumsum, (1,), {"reverse": True}),
    "cumprod": Case(xl.cumprod),
    "cummax": Case(xl.cummax, (), {"dim": 1}),
    "cummin": Case(xl.cummin, (), {"reverse": True}),
    "logcumsumexp": Case(xl.logcumsumexp, (), {"reverse": True}),
    "max": Case(xl.max, (0,)),
    "min": Case(xl.min),
    "argmax": Case(xl.argmax, (), {"dtype": "int32"}, {}, False),
    "argmin": Case(xl.argmin, (None,), {}, {}, False),
    "reduce": Case(xl.reduce, (), {"map": "x * x", "combine": "a + b", "identity": "0"}, {}, False),
    "topk": Case(xl.topk, (3,), {"largest": False, "index_dtype": "int32"}, {"lengths": positions}),
    "topk, with a payload": Case(
        xl.topk, (2,), {}, {"payload": lambda *made: (100 * by_column(*made)).astype(np.int32)}
    ),
    "topk_indices": Case(xl.topk_indices, (2, 1), {}, {}, False),
    "topk_indices, paged": Case(
        xl.topk_indices,
        (2,),
        {"page_size": 2, "sorted": False},
        {
            "starts": positions,
            "page_table": lambda *made: positions(*made) + 9,
            "table_rows": lambda *made: positions(*made) % 2,
        },
        False,
    ),
    "sort": Case(xl.sort, (1,)),
    "argsort": Case(xl.argsort, (), {"descending": True}, {}, False),
    "topk_logprobs": Case(xl.topk_logprobs, (2,), {}, {"temperature": by_row, "lengths": positions}),
    "route_experts": Case(xl.route_experts, (2,), {}, {"bias": by_column}),
    "route_experts, renormalised": Case(xl.route_experts, (2,), {"renormalize": True}),
    "route_experts, by sigmoid": Case(xl.route_experts, (2,), {"scoring": "sigmoid", "renormalize": True}),
    "route_experts, scaled": Case(
        xl.route_experts,
        (2,),
        {"scoring": "sqrt_softplus", "renormalize": True, "scale": 2.5, "groups": 1, "top_groups": 1},
    ),
    "route_experts, with padding": Case(
        xl.route_experts, (2,), {"scoring": "sigmoid"}, {"padding": lambda *made: positions(*made) % 2 == 0}
    ),
    "group_by_expert": Case(xl.group_by_expert, (6, 4), has_gradient=False, lead=lambda x: (x[0] > 0) * 3),
    "sample_with_logprobs": Case(
        xl.sample_with_logprobs,
        (2,),
        {"softcap": 3.0, "min_p_last": True},
        {
            "seed": positions,
            "bias_tokens": lambda *made: by_element(*made).argsort()[..., :2],
            "bias_values": lambda *made: by_element(*made)[..., :2],
        },
        False,
    ),
    "checked_verify_drafts, ragged and by slot": Case(
        xl.checked_verify_drafts,
        lead=lambda x: x[0],
        tensors={
            "draft_tokens": lambda random, shape: random.integers(0, shape[2], (10, 2)),
            "segments": lambda random, shape: 2 * np.arange(11),
            "slots": lambda random, shape: random.permutation(13)[:10],
            "seed": lambda random, shape: random.integers(0, 99, 13),
        },
        has_gradient=False,
    ),
    "sample": Case(
        xl.sample, (), {"top_k": 3, "position": 2**40}, {"seed": positions, "top_p": by_row}, False
    ),
    "checked_sample": Case(xl.checked_sample, (1,), {"seed": 2**60 + 1}, {}, False),
    "sampling_probs": Case(
        xl.sampling_probs, (), {"min_p": 0.1}, {"allowed": words, "top_k": positions}, False
    ),
    "verify_drafts": Case(
        xl.verify_drafts,
        tensors={
            "draft_tokens": lambda *made: positions(*made)[:, 1:],
            "draft_probs": lambda random, shape: random.dirichlet([1] * shape[2], shape[:2])[:, 1:],
            "seed": lambda *made: positions(*made)[:, 0],
        },
        has_gradient=False,
    ),
    "a user's": Case(scaled_loss, (), {"scale": 0.5}, {"weight": by_column, "target": positions}),
    "a user's, by group and column": Case(summaries),
}


def as_tuple(results):
    """Without those that are None."""
    return tuple(each for each in results if each is not None) if isinstance(results, tuple) else (results,)
