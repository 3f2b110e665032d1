import numpy as np
import pytest
import support
import xorlane
from ranks import ranking
from support import assert_close, noise

SCORES = {
    "softmax": support.softmax,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x.astype(float))),
    "sqrt_softplus": lambda x: np.sqrt(np.logaddexp(x.astype(float), 0)),
}


def check(on, x, k, scoring, bias=None, renormalize=False, scale=1, **grouping):
    scores = SCORES[scoring](x)
    choices = scores if bias is None else scores + bias
    if grouping:
        groups = choices.reshape(len(x), grouping["groups"], -1)
        totals = np.sort(groups)[..., -grouping.get("group_score_of", 2) :].sum(-1)
        is_kept = ranking(totals).argsort() < grouping["top_groups"]
        choices = np.where(is_kept[..., None], groups, -np.inf).reshape(x.shape)
    options = {"scoring": scoring, "bias": bias, "renormalize": renormalize, "scale": scale}
    weights, indices = on(xorlane.route_experts, x, k, **options, **grouping)
    np.testing.assert_array_equal(indices, ranking(choices)[:, :k])
    chosen = np.take_along_axis(scores, indices, 1)
    assert_close(weights, scale * (chosen / chosen.sum(1, keepdims=True) if renormalize else chosen))


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("renormalize", [False, True])
@pytest.mark.parametrize("scoring", SCORES)
def test_expert_routing(once, scoring, renormalize, biased):
    check(once, noise((70, 160)), 6, scoring, noise(160, seed=1) / 10 if biased else None, renormalize)


@pytest.mark.parametrize(
    ("experts", "k", "scoring", "biased", "groups", "top_groups", "group_score_of"),
    [
        (256, 8, "sigmoid", True, 8, 4, 2),
        (160, 6, "softmax", False, 8, 3, 1),
        (1005, 32, "softmax", True, 3, 1, 5),
        (200, 33, "sqrt_softplus", True, 5, 2, 3),
        (390, 4, "sigmoid", False, 130, 2, 3),
    ],
)
def test_groups(on, experts, k, scoring, biased, groups, top_groups, group_score_of):
    bias = noise(experts, seed=1) / 50 if biased else None
    grouping = {"groups": groups, "top_groups": top_groups, "group_score_of": group_score_of}
    check(on, noise((37, experts)) / 2, k, scoring, bias, renormalize=biased, scale=2.5, **grouping)


@pytest.mark.parametrize(("experts", "k"), [(64, 64), (6000, 4200)])
def test_k_has_no_cap(once, experts, k):
    x = np.random.default_rng(0).permutation(experts).astype(np.float32)[None] / experts
    check(once, x, k, "softmax", renormalize=True)


def test_a_dropped_group_is_not_a_score_of_zero(once):
    options = {"scoring": "sigmoid", "groups": 2, "top_groups": 1}
    x, bias = np.float32([0, 1, -1, -2]), np.full(4, -1, np.float32)
    weights, experts = once(xorlane.route_experts, x, 2, bias=bias, renormalize=True, **options)
    assert experts.tolist() == [1, 0]
    np.testing.assert_allclose(weights, [0.593845, 0.406155], atol=1e-6)


def test_a_repeated_maximum_counts_twice_and_the_lower_group_wins_a_tie(once):
    x = np.float32([[2, 2, -4, 3, 0, 0], [1, 0, 0, 0, 0, 1]])
    _, experts = once(xorlane.route_experts, x, 2, scoring="sigmoid", groups=2, top_groups=1)
    assert experts.tolist() == [[0, 1], [0, 1]]


def test_the_root_of_a_softplus_neither_overflows_nor_vanishes(once):
    check(once, np.float32([[1e30, 100, 1e-3, -20, -50, -150]]), 6, "sqrt_softplus")


def test_nearby_values_of_k_are_renormalised_over_their_own_winners(once):
    for k in range(9, 16):
        check(once, noise((5, 96)), k, "sigmoid", renormalize=True, groups=4, top_groups=2)
    assert "k up to 16" in once.plan


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": 5}, "12 experts do not make 5 equal `groups`"),
        ({"top_groups": 2}, "`top_groups` is 2, but there are only 1 `groups`"),
        ({"groups": 4, "top_groups": 0}, "1 or more"),
        ({"groups": 4, "top_groups": 1}, "k is 4, but the 1 `top_groups` have only 3 experts"),
        ({"groups": 12, "top_groups": 6}, "`group_score_of` is 2, but a group has only 1"),
    ],
)
def test_mistakes(options, cause):
    with pytest.raises(xorlane.ArgumentError, match=cause):
        xorlane.route_experts(np.zeros(12, np.float32), 4, **options)
