"""How long a call may take. docs/survey.md has the same goals as a table."""

from dataclasses import dataclass

from xorlane._types import size_of

from .calls import Call


@dataclass(frozen=True)
class Goal:
    """A large call may take `factor` times its memory floor, and a small one `latency` µs more than it."""

    family: str
    factor: float
    latency: float

    def microseconds(self, floor: float) -> float:
        return max(self.factor * floor, floor + self.latency)


def _sort_goal(call: Call) -> Goal:
    """A radix sort makes a pass for each byte of the key. A short row is sorted in registers instead."""
    factor = 0.9 + 1.6 * size_of(call.lead.dtype)
    return Goal("sorts", min(factor, 3.2), 12) if call.cols <= 1024 else Goal("sorts", factor, 30)


def _selection_goal(call: Call) -> Goal:
    k = call.argument("k") or call.cols
    if call.argument("k") is None or (k > max(32, call.cols / 4) and call.argument("sorted") is not False):
        return _sort_goal(call)
    if k > 32:
        return Goal("top-k above 32", 2.5, 12)
    return Goal("routing", 1.7, 5) if call.name == "route_experts" else Goal("top-k up to 32", 1.6, 5)


def goal_of(call: Call) -> Goal:
    """A function that is not named here has the goal of softmax and the reductions."""
    if call.name == "group_by_expert":
        return Goal("grouping by expert", 4, 15)
    if call.family == "topk":
        return _selection_goal(call)
    if call.family == "sampling":
        if call.name == "sample_with_logprobs":
            return Goal("sampler", 2.5, 12)
        has_probs = call.name == "sampling_probs" or bool(
            {"draft_probs", "draft_logits"} & call.options.keys()
        )
        return Goal("sampler", 1.6, 12) if has_probs else Goal("sampler", 2.0, 7)
    if call.family == "scans":  # A long row takes a second kernel.
        return Goal("scans", 1.3, 4)
    if call.family == "losses":
        return Goal("losses", 1.25, 2)
    sums_rows = call.argument("dweight") or call.argument("dbias")  # This takes a second kernel.
    return Goal(call.family, 1.2, 4 if sums_rows else 2)
