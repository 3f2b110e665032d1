"""Random calls of every function against float64, with guarded bytes round each array.

XORLANE_TEST_CALLS is the number for each function, and XORLANE_TEST_SEED the first one's seed.
"""

import math
import os

import ml_dtypes
import numpy as np
import pytest
import references
import training_references
import xorlane
from distributions import with_drafts
from draws import FLOATS, HostileDraw, SegmentedDraw
from xorlane._core import Per
from xorlane._observing import rehearse

from bench.draws import BY_SLOT, FUNCTIONS, RAGGED

REFERENCES = references.REFERENCES | training_references.REFERENCES
FLOATS8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fnuz]
FIRST = int(os.environ.get("XORLANE_TEST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("XORLANE_TEST_CALLS", 2)))


def is_float(x):
    return x.dtype in FLOATS + FLOATS8


def as_rows(x, dims, draw):
    """Reshapes an array to a matrix of rows, given the first array's dim for each of its own dims."""
    x = (
        x.astype(np.float64)
        if is_float(x)
        else x.astype(np.uint8)
        if x.dtype == bool and x is draw.lead
        else x
    )
    x = x.reshape([x.shape[dims.index(dim)] if dim in dims else 1 for dim in range(len(draw.shape))])
    kept = [dim for dim in range(x.ndim) if dim not in draw.axes]
    x = np.broadcast_to(x, [n if dim in draw.axes else draw.shape[dim] for dim, n in enumerate(x.shape)])
    rows, cols = (math.prod(x.shape[dim] for dim in each) for each in (kept, draw.axes))
    # NumPy sums pairwise only along memory, and its plain sum of a long row is not exact enough.
    # The copy also keeps the input of a call that runs in place.
    return x.transpose(kept + draw.axes).copy("C").reshape(rows, cols)


def without_look_ups(given, draw):
    """The arguments of the sampler's call that does the same with no slots and no segments."""
    slots, segments = given["slots"], given.get("segments")
    for name in BY_SLOT if slots is not None else ():
        if isinstance(table := given.get(name), np.ndarray) and len(table) > 1:
            given[name] = table[slots]
    if segments is not None:
        rows = np.where(draw.is_step, segments[:-1, None] + np.arange(draw.shape[1]), 0)
        given |= {name: given[name][rows] for name in RAGGED if given[name] is not None}
        drafts = np.diff(segments) - 1
        given["draft_counts"] = (
            drafts if given["draft_counts"] is None else np.minimum(given["draft_counts"], drafts)
        )
    if draw.has_steps and (slots is not None or segments is not None):
        given["counts"] = with_drafts(given["counts"], given["draft_tokens"], draw.cols)
    return given | {"slots": None, "segments": None}


def given_to_reference(draw):
    given = {each.name: draw.options.get(each.name, each.default) for each in draw.function.parameters}
    if (index := given.get("index")) is not None:
        is_skipped = (index < 0) | (index >= len(given["x"]))
        given["x"] = given["x"][np.where(is_skipped, 0, index)]
        given["is_skipped"] = as_rows(is_skipped, draw.dims["index"], draw)
    all_dims = draw.dims
    if given.get("slots") is not None or given.get("segments") is not None:
        given = without_look_ups(given, draw)
        all_dims = all_dims | {"counts": list(range(len(draw.shape))), "draft_counts": [0]}
    for name, dims in all_dims.items():
        if isinstance(x := given.get(name), np.ndarray):
            if (steps := {"draft_tokens": -1, "draft_probs": -2, "draft_logits": -2}.get(name)) is not None:
                x = np.insert(x, x.shape[steps], -1, steps)  # The last step has no draft.
            given[name] = as_rows(x, dims, draw)
    if draw.has_steps:
        given["steps"] = draw.shape[-2]
    if given.get("causal"):
        queries = draw.shape[draw.axes[0] - 1]
        given["edge"] = as_rows(np.arange(queries) + draw.cols - queries, [draw.axes[0] - 1], draw)
    return given | {"dtype_of_x": draw.lead.dtype}


def assert_agrees(got, dtype, want, is_wide):
    value = np.broadcast_to(want.value, got.shape)
    if want.is_exact:
        np.testing.assert_array_equal(got, value.astype(dtype).astype(got.dtype))
        return
    limits = ml_dtypes.finfo(dtype)
    relative, least = (2e-13, 1e-300) if is_wide else (2e-5, 1e-30)
    allowed = relative * (abs(value) + want.magnitude) + max(least, float(limits.smallest_subnormal))
    allowed = allowed + abs(value) * float(limits.eps)
    overflows = np.isinf(got) & (np.sign(got) * value + allowed >= float(limits.max))
    is_right = np.where(np.isfinite(value), (abs(got - value) <= allowed) | overflows, got == value)
    is_right |= np.isnan(got) & np.isnan(value)
    assert is_right.all(), f"at {np.argwhere(~is_right)[0]}: {got[~is_right][0]}, not {value[~is_right][0]}"


def outs_for(draw, public):
    """Of the shapes and types that the call would make, or of other float types where it may."""
    options = {
        name: xorlane.Placeholder(x.shape, x.dtype) if isinstance(x, np.ndarray) else x
        for name, x in draw.options.items()
    }
    results = []
    rehearse([lambda: results.append(public(**options))])
    (made,) = results
    keeps_types = draw.function.name in ("max", "min", "cummax", "cummin", "topk", "sort", "rms_norm_fp8")
    may_share = not {"keepdims", "k", "top_k", "index", "descending"} & draw.function.slots.keys()
    outs = []
    for place, each in enumerate(made if isinstance(made, tuple) else [made]):
        if each is None:
            outs.append(None)
            continue
        dtype = np.dtype(each.dtype)
        if dtype in FLOATS8 or (dtype in FLOATS and not keeps_types and draw.pick([False, False, True])):
            dtype = draw.pick(FLOATS8 if dtype in FLOATS8 else FLOATS)
        is_alike = (
            each.shape == draw.lead.shape
            and dtype == draw.lead.dtype
            and draw.result_per(place) is Per.element
        )
        shares = may_share and is_alike and draw.pick([False, False, True])
        outs.append(next(iter(draw.laid.values())) if shares else draw.lay(np.zeros(each.shape, dtype)))
        may_share &= not shares
    return outs


def call(on, public, draw):
    """Returns the results as matrices of rows, and their types."""
    outs = outs_for(draw, public)
    places = [place for place, laid in enumerate(outs) if laid is not None]
    out = tuple(laid and laid.array for laid in outs)
    on.call(public, (), draw.options | {"out": out if len(out) > 1 else out[0]})
    outs, arrays = [outs[place] for place in places], [out[place] for place in places]
    if isinstance(draw, SegmentedDraw):
        arrays = [draw.with_places_along_axis(x) for x in arrays]

    def dims_of(x):
        dims = [dim for dim in range(len(draw.shape)) if x.ndim == len(draw.shape) or dim not in draw.axes]
        return dims[: x.ndim]

    got = [
        x.astype(np.float64)[None]
        if draw.result_per(place) is Per.column
        else as_rows(x.astype(np.uint8) if x.dtype == bool else x, dims_of(x), draw)
        for place, x in zip(places, arrays, strict=True)
    ]
    draw.laid |= dict(enumerate(outs))
    return got, [x.dtype for x in arrays]


def compare(draw, given, got, dtypes):
    if any(x.size for x in got):
        is_wide = draw.lead.dtype == np.float64 and "top_k" not in draw.function.slots
        wants = REFERENCES[draw.function.name](**given, got=got, dtypes=dtypes)
        for rows, dtype, want in zip(got, dtypes, wants, strict=True):
            assert_agrees(rows, np.uint8 if dtype == np.bool_ else dtype, want, is_wide)


def check(on, public, draw):
    given = given_to_reference(draw)
    compare(draw, given, *call(on, public, draw))


def check_each_segment(on, public, draw):
    given = given_to_reference(draw)
    draw.cut()
    got, dtypes = call(on, public, draw)
    is_by_element, width = draw.result_per(0) is Per.element, given.get("k", 1)
    for index, (start, end) in enumerate(draw.bounds):
        if start == end and (is_by_element or draw.needs_an_element):
            continue
        own = {
            name: np.broadcast_to(given[name], given["x"].shape)[:, start:end]
            for name in ("x", "mask")
            if given.get(name) is not None
        }
        columns = slice(start, end) if is_by_element else slice(index * width, (index + 1) * width)
        compare(draw, given | own, [rows[:, columns] for rows in got], dtypes)


def check_drawn_calls(on, name, kind, check):
    public = FUNCTIONS[name]
    for seed in SEEDS:
        most = 1 << (22 if on.is_gpu else 14)
        draw = kind(public._function, 3 * seed + on.warp // 32, most, may_flip=not on.is_gpu)
        if draw.is_refused:
            continue
        try:
            check(on, public, draw)
            assert all(laid.is_guarded() for laid in set(draw.laid.values()))
        except Exception as error:
            shown = {
                key: (x.dtype, x.shape, x.strides) if hasattr(x, "strides") else x
                for key, x in draw.options.items()
            }
            raise AssertionError(f"seed {seed}: {name} of {shown}") from error


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_against_float64(on, name):
    check_drawn_calls(on, name, HostileDraw, check)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [name for name, each in FUNCTIONS.items() if each._function.takes_segments])
def test_segments_against_float64(on, name):
    check_drawn_calls(on, name, SegmentedDraw, check_each_segment)
