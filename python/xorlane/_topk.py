"""Top-k, sorting and routing. NaN ranks above +inf, -0 equals +0, and the lower index wins a tie."""

from dataclasses import replace
from typing import Any, Literal

from ._core import ArgumentError, Scores
from ._function import operation, takes_products
from ._options import Best, Choosing, Grouping, ScoringLogits, Selecting, Sorting, Windowing
from ._results import ExpertGroups, Routing, Sorted, TopK, TopKLogprobs
from ._types import A, Array, Unpack, is_float, name_of
from ._variants import Result, dtype_of, launch, scaling

_INDICES = Result("int64", "index_dtype")


def _scores(logits: Array) -> Result:
    """The result is a float even for integer logits, so that the error names the logits."""
    return Result(dtype_of(logits) if is_float(dtype_of(logits)) else "float32")


def _select(x: Array, options: Selecting, **own: Any) -> Any:
    payload = options["payload"]
    # The indices are int32 or int64 whatever the payload is, so that the error for a bad payload names it.
    is_narrow = payload is not None and name_of(dtype_of(payload)) == "int32"
    return launch(
        "topK",
        input=x,
        **own,
        indices=Result("int32", "index_dtype") if is_narrow else _INDICES,
        lengths=options["lengths"],
        payload=payload,
        largest=options["largest"],
        sorted=options["sorted"],
    )


@takes_products
@operation
def topk(x: A, k: int, axis: int = -1, **options: Unpack[Best]) -> TopK[A]:
    """The best `k` values along `axis` and their indices, best first.

    A row that its length makes shorter than `k` is padded with index -1.

    >>> xorlane.topk(np.float32([1, 3, 2, 3]), 2)
    TopK(values=array([3., 3.], dtype=float32), indices=array([1, 3]))
    """
    return _select(x, options, output=Result(dtype_of(x), None))


@takes_products
@operation
def topk_indices(x: A, k: int, axis: int = -1, **options: Unpack[Windowing]) -> A:
    """The indices of the best `k` along `axis`, as `topk` gives them, or their positions in a paged cache.

    >>> xorlane.topk_indices(np.float32([[1, 3, 2, 9]]), 4, lengths=np.int32([3]))
    array([[ 1,  2,  0, -1]])
    >>> paging = {"page_table": np.int32([7, 5]), "page_size": 2}
    >>> xorlane.topk_indices(np.float32([9, 3, 2, 4]), 2, starts=np.array(1), **paging)
    array([10, 14])
    """
    return _select(
        x,
        options,
        starts=options["starts"],
        offsets=options["offsets"],
        pageTable=options["page_table"],
        tableRows=options["table_rows"],
        pageSize=options["page_size"],
    )


@operation
def sort(x: A, axis: int = -1, **options: Unpack[Sorting]) -> Sorted[A]:
    """The values along `axis` in order, and their indices. Equal ones keep their order, and NaN is greatest.

    >>> xorlane.sort(np.float32([3, 1, 3, 2]))
    Sorted(values=array([1., 2., 3., 3.], dtype=float32), indices=array([1, 3, 0, 2]))
    """
    return launch(
        "topK", input=x, output=Result(dtype_of(x), None), indices=_INDICES, largest=options["descending"]
    )


@operation
def argsort(x: A, axis: int = -1, **options: Unpack[Sorting]) -> A:
    """The indices that `sort` gives along `axis`.

    >>> xorlane.argsort(np.float32([3, 1, 3, 2]), descending=True)
    array([0, 2, 3, 1])
    """
    return launch("topK", input=x, indices=_INDICES, largest=options["descending"])


@operation
def topk_logprobs(logits: A, k: int, axis: int = -1, **options: Unpack[ScoringLogits]) -> TopKLogprobs[A]:
    """The `k` greatest log-probabilities along `axis`, their indices and each row's logsumexp.

    For a loss from 16-bit logits, ask for a `dtype` of 32 bits: in bf16, a logsumexp of 40.08 is 40.

    >>> best = xorlane.topk_logprobs(np.float32([[-np.inf, 6]]), 1, temperature=2)
    >>> best.indices, best.logsumexp
    (array([[1]]), array([3.], dtype=float32))
    """
    return launch(
        "topK",
        input=logits,
        output=_scores(logits),
        indices=_INDICES,
        logSumExp=_scores(logits),
        lengths=options["lengths"],
        scores=Scores.log_probability.value,
        **scaling(temperature=options["temperature"]),
    )


@operation
def route_experts(
    logits: A,
    k: int,
    axis: int = -1,
    *,
    scoring: Literal["softmax", "sigmoid", "sqrt_softplus"] = "softmax",
    renormalize: bool = False,
    bias: Array | None = None,
    groups: int = 1,
    top_groups: int | None = None,
    group_score_of: int = 2,
    scale: float = 1.0,
    **options: Unpack[Choosing],
) -> Routing[A]:
    """The weights and indices of each token's best `k` experts along `axis`.

    `scoring` makes weights of the logits. `bias` is added to those to choose and order the experts, but not
    to the weights returned. `renormalize` divides the chosen weights by their sum, and `scale` multiplies
    them after that. With `top_groups`, the experts make `groups` equal runs, and only those of the best
    groups may be chosen. A group's score is the sum of its best `group_score_of` biased weights.

    >>> xorlane.route_experts(np.float32([2, 0, 2]), 2, renormalize=True)
    Routing(weights=array([0.5, 0.5], dtype=float32), indices=array([0, 2]))
    """
    if top_groups is not None and top_groups < 1:
        raise ArgumentError(f"`top_groups` must be 1 or more, or None; not {top_groups}")
    return launch(
        "topK",
        input=logits,
        output=_scores(logits),
        indices=_INDICES,
        bias=bias,
        padding=options["padding"],
        scores=Scores[scoring].value,
        renormalize=renormalize,
        groups=groups,
        topGroups=top_groups or 0,
        groupScoreOf=group_score_of,
        weightScale=scale,
    )


@operation
def group_by_expert(experts: A, count: int, block: int, **options: Unpack[Grouping]) -> ExpertGroups[A]:
    """Lists the flat indices of `experts`, which is tokens x k, by expert and then in order.

    There are `count` experts, and any other value, such as -1, is left out. Each expert's indices are padded
    with tokens * k to whole blocks of `block`. `block_experts` has each block's expert, and `total` the
    number of slots in those blocks. The slots after them are padding too, and their blocks' expert is -1.

    >>> tuple(xorlane.group_by_expert(np.int32([[2, 0], [2, -1], [1, 2]]), 3, 2))
    (array([1, 6, 4, 6, 0, 2, 5, 6, 6]), array([ 0,  1,  2,  2, -1]), array([8]))
    """
    padding = count * (block - 1)
    return launch(
        "groupByExpert",
        experts=experts,
        slots=replace(_INDICES, extent=lambda choices: choices + padding),
        blockExperts=replace(_INDICES, extent=lambda choices: (choices + padding + block - 1) // block),
        total=replace(_INDICES, extent=lambda choices: 1),
        count=count,
        block=block,
    )
