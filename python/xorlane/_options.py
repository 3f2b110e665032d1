"""The options that several functions share, each with its default and its line of the docstring.

A function takes one of these TypedDicts as `**options`, and `expand` in _function.py turns it into
parameters.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from ._schedule import Schedule
from ._types import Array, Axes, DType


@dataclass(frozen=True)
class Option:
    default: Any
    meaning: str
    # Exported PyTorch programs pass an op's arguments by position, so an option that is added to a released
    # function must come after the others. Options are sorted by this number, and then by name.
    revision: int = 0


@dataclass(frozen=True)
class Alias:
    """PyTorch's name for a parameter."""

    of: str


class Launching(TypedDict, total=False):
    out: Annotated[Any, Option(None, "An array for the result, or a tuple of arrays for several.")]
    schedule: Annotated[Schedule | None, Option(None, "Overrides how the work is mapped onto the GPU.")]


class Common(Launching, total=False):
    dim: Annotated[Axes, Alias("axis")]


class Invariant(Common, total=False):
    batch_invariant: Annotated[
        bool, Option(False, "Makes a row's bits independent of the other rows and of its alignment.")
    ]


class Rounded(Invariant, total=False):
    dtype: Annotated[DType, Option(None, "The type of the result, which is rounded once.")]


class Rms(Rounded, total=False):
    eps: Annotated[float, Option(1e-6, "Is added to the mean of the squares.")]
    weight_offset: Annotated[float, Option(0.0, "Is added to each weight, in f32. Gemma's is 1.")]


class Segmenting(TypedDict, total=False):
    segments: Annotated[
        Array | None,
        Option(
            None, "Offsets that cut `axis` into segments, each of which is a row: [0, 2, 5] makes two.", 1
        ),
    ]


class Reducing(Segmenting, Rounded, total=False):
    keepdims: Annotated[bool, Option(False, "Keeps the reduced axes, with extent 1.")]
    keepdim: Annotated[bool, Alias("keepdims")]


class Ending(TypedDict, total=False):
    lengths: Annotated[Array | None, Option(None, "Each row's length, as an integer.")]


class Tempered(TypedDict, total=False):
    temperature: Annotated[
        float | Array | None, Option(None, "Divides the logits: a number, or an array with one for each row.")
    ]


class Logits(Tempered, Ending, Rounded, total=False):
    scale: Annotated[float | Array | None, Option(None, "Multiplies the logits, in place of a temperature.")]
    mask: Annotated[
        Array | None,
        Option(None, "Broadcasts to the logits. Floats are added after scaling, and False masks a logit."),
    ]
    causal: Annotated[
        bool,
        Option(
            False,
            "The dim before `axis` has queries. The last sees all keys, and each earlier one a key less.",
        ),
    ]


class Normalising(Segmenting, Logits, total=False):
    masked_rows: Annotated[Literal["nan", "zero"], Option("nan", 'A fully masked row is "nan" or "zero".')]


class Indexing(TypedDict, total=False):
    index_dtype: Annotated[DType, Option(None, "The type of the indices: int64, or int32.")]


class Selecting(Ending, Indexing, Common, total=False):
    largest: Annotated[bool, Option(True, "False selects the smallest values.")]
    sorted: Annotated[bool, Option(True, "False allows any order that is the same on every run.")]
    payload: Annotated[
        Array | None,
        Option(None, "Returned in place of the indices: integers along `axis`, or that broadcast to `x`."),
    ]


class Best(Segmenting, Selecting, total=False):
    pass


class Searching(Indexing, total=False):
    allowed: Annotated[
        Array | None,
        Option(None, "A bit for each key that may be found, in int32 words: for all queries, or for each."),
    ]
    lengths: Annotated[Array | None, Option(None, "For each query, how many of the first keys it may find.")]
    out: Annotated[Any, Option(None, "A tuple of arrays for the results.")]
    schedule: Annotated[Schedule | None, Option(None, "Overrides how the work is mapped onto the GPU.")]


class Windowing(Best, total=False):
    starts: Annotated[
        Array | None, Option(None, "One integer for each row, from which its length and its indices count.")
    ]
    offsets: Annotated[Array | None, Option(None, "One integer for each row, which is added to its indices.")]
    page_table: Annotated[
        Array | None,
        Option(
            None, "Index i becomes page_table[row, i // page_size] * page_size + i % page_size, or else -1."
        ),
    ]
    page_size: Annotated[int, Option(1, "The indices in a page.")]
    table_rows: Annotated[
        Array | None, Option(None, "For each row, its row of the page table, if not its own.")
    ]


class Sorting(Indexing, Common, total=False):
    descending: Annotated[bool, Option(False, "Puts the greatest first.")]


class Scoring(Indexing, Rounded, total=False):
    pass


class Choosing(Scoring, total=False):
    padding: Annotated[
        Array | None,
        Option(None, "True for each row that is padding, which gets experts of -1 and weights of 0.", 1),
    ]


class Grouping(Indexing, Launching, total=False):
    pass


class ScoringLogits(Tempered, Ending, Scoring, total=False):
    pass


class Capped(Ending, total=False):
    softcap: Annotated[float, Option(0.0, "Unless it is 0, a logit x counts as softcap * tanh(x / softcap).")]


class ScoringTokens(Tempered, Capped, Indexing, Invariant, total=False):
    pass


class Differentiating(Tempered, Capped, Rounded, total=False):
    pass


class Loss(Capped, Invariant, total=False):
    ignore_index: Annotated[int, Option(-100, "A row with this target is not read, and gives zeros.")]
    label_smoothing: Annotated[float, Option(0.0, "The share of the target that is spread over all classes.")]
    z_loss: Annotated[float, Option(0.0, "Adds z_loss * logsumexp**2 to the loss.")]
    weight: Annotated[Array | None, Option(None, "A weight for each class.")]


class LossGradient(Loss, Rounded, total=False):
    scale: Annotated[float | Array, Option(1.0, "Multiplies the gradient: a number, or one for each row.")]


class Filtering(Ending, Common, total=False):
    temperature: Annotated[float | Array, Option(1.0, "Divides the logits. 0 gives the best token.")]
    top_k: Annotated[int | Array, Option(0, "Keeps the best k tokens. 0 or less is off.")]
    top_p: Annotated[float | Array, Option(1.0, "Keeps a token if the better ones have less than this mass.")]
    min_p: Annotated[
        float | Array, Option(0.0, "Keeps tokens with at least min_p times the best one's probability.")
    ]
    joint: Annotated[
        bool, Option(False, "Measures top-p before min-p and top-k, and not on what they leave.")
    ]
    allowed: Annotated[Array | None, Option(None, "int32 words. Bit t % 32 of word t // 32 allows token t.")]
    counts: Annotated[Array | None, Option(None, "How often each token has been generated.")]
    seen: Annotated[Array | None, Option(None, "The tokens of the prompt, as bits like those of `allowed`.")]
    repetition_penalty: Annotated[
        float | Array,
        Option(1.0, "Divides a counted or seen token's logit if that is positive, and else multiplies it."),
    ]
    frequency_penalty: Annotated[
        float | Array, Option(0.0, "Is subtracted from a token's logit for each count.")
    ]
    presence_penalty: Annotated[
        float | Array, Option(0.0, "Is subtracted once from a counted token's logit.")
    ]


class Serving(Filtering, total=False):
    slots: Annotated[
        Array | None,
        Option(None, "For each row, its row in the arrays of settings, `counts`, `seen` and the bias.", 1),
    ]
    bias_tokens: Annotated[Array | None, Option(None, "Up to 1024 tokens for each row, padded with -1.", 1)]
    bias_values: Annotated[
        Array | None,
        Option(None, "Are added to those tokens' logits, before the penalties. -inf bans one.", 1),
    ]
    softcap: Annotated[
        float, Option(0.0, "Unless it is 0, a finite logit x counts as softcap * tanh(x / softcap).", 1)
    ]
    min_p_last: Annotated[
        bool, Option(False, "Applies min-p after top-k and top-p, as transformers does.", 1)
    ]


class Weighing(Serving, total=False):
    dtype: Annotated[DType, Option(None, "The type of the result: float32, or another float type.")]


class Drawing(Serving, Indexing, total=False):
    seed: Annotated[
        int | Array | None,
        Option(
            None,
            "With a seed for each row, a token depends only on its row. A single seed gives each row its "
            "own stream. None takes one from the framework's generator.",
        ),
    ]
    position: Annotated[int | Array, Option(0, "Selects the random numbers. Advance it with every token.")]


class Reporting(Drawing, total=False):
    filtered: Annotated[
        bool, Option(False, "Describes the distribution that was drawn from, and not the raw logits.", 1)
    ]


class Verifying(Drawing, total=False):
    segments: Annotated[
        Array | None, Option(None, "B + 1 offsets of each sequence's steps in logits of all steps x V.", 1)
    ]
    draft_logits: Annotated[
        Array | None, Option(None, "In place of `draft_probs`: logits whose softmax they are.", 1)
    ]
