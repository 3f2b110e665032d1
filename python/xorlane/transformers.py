"""Makes a model of Hugging Face's transformers draw its tokens with xorlane. docs/sampling.md has the rules.

transformers still runs its own decoding loop, with its cache, stopping criteria and streamer. We take the
temperature, top-k, top-p and min-p off the end of its list of logits processors, and append one processor
that does their work and draws. That one returns a row with a single 1, which the loop then decodes greedily.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.generation import GenerationMode

from ._sampling import checked_sample

__all__ = ["generate"]

# In the order in which both libraries apply them. Each keeps its setting under the name of our option.
_FILTERS = {
    transformers.TemperatureLogitsWarper: "temperature",
    transformers.TopKLogitsWarper: "top_k",
    transformers.TopPLogitsWarper: "top_p",
    transformers.MinPLogitsWarper: "min_p",
}


def _split(processors: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Returns the processors that transformers must still run, and the options of `sample` for the rest."""
    rest, options = list(processors), {"min_p_last": True}
    for kind, name in reversed(_FILTERS.items()):
        last = rest[-1] if rest else None
        is_usual = (
            getattr(last, "filter_value", -math.inf) == -math.inf
            and getattr(last, "min_tokens_to_keep", 1) == 1
        )
        if type(last) is kind and is_usual:
            options[name] = getattr(rest.pop(), name)
    return rest, options


class _Drawer:
    """The logits processors of one `generate`. `scores` gets what transformers' own would have given."""

    def __init__(self, processors: Sequence[Any], seed: int | Tensor | None, keeps_scores: bool) -> None:
        earlier, self._options = _split(processors)
        self._earlier = transformers.LogitsProcessorList(earlier)
        self._replaced = transformers.LogitsProcessorList(processors[len(earlier) :])
        self._seed, self._position = seed, 0
        self.scores: tuple[Tensor, ...] | None = () if keeps_scores else None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        scores = self._earlier(input_ids, scores)
        if isinstance(self._seed, Tensor):
            self._seed = self._seed.to(scores.device)
        tokens, valid = checked_sample(scores, seed=self._seed, position=self._position, **self._options)
        self._position += 1
        # This fails as torch.multinomial does, and does not wait for the GPU.
        torch._assert_async(valid.all(), "a row of logits has a NaN, or no token that is allowed")
        if self.scores is not None:
            self.scores += (self._replaced(input_ids, scores),)
        return torch.zeros_like(scores, dtype=torch.uint8).scatter_(1, tokens[:, None], 1)


def _with_scores(criteria: Any, drawer: _Drawer) -> Any:
    """The same stopping criteria, which see the true scores and not the drawer's rows of 0 and 1."""

    class Criteria(transformers.StoppingCriteriaList):  # type: ignore[misc]
        def __call__(self, input_ids: Tensor, scores: Any, **options: Any) -> Any:
            return criteria(input_ids, drawer.scores, **options)

    return Criteria(criteria)


def _decoder(seed: int | Tensor | None, **loop_options: Any) -> Callable[..., Any]:
    """A `custom_generate` function. transformers passes no streamer to one, so `loop_options` has it."""

    def decode(
        model: Any,
        input_ids: Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **inputs: Any,
    ) -> Any:
        greedy = copy.copy(generation_config)
        greedy.do_sample = greedy.output_scores = False
        keeps_scores = bool(generation_config.return_dict_in_generate and generation_config.output_scores)
        drawer = _Drawer(logits_processor, seed, keeps_scores)
        processors, criteria = (
            transformers.LogitsProcessorList([drawer]),
            _with_scores(stopping_criteria, drawer),
        )
        output = model._sample(input_ids, processors, criteria, greedy, **loop_options | inputs)
        if drawer.scores is not None:  # The loop may have run a step too many, and undone it.
            output.scores = drawer.scores[: output.sequences.shape[1] - input_ids.shape[1]]
        return output

    return decode


def generate(
    model: Any, inputs: Tensor | None = None, *, seed: int | Tensor | None = None, **options: Any
) -> Any:
    """Does what `model.generate(inputs, **options)` does, but samples with xorlane.

    The settings come from the model's generation config and from `options`, as usual. `seed` is a number, or
    a tensor with one for each returned sequence, whose tokens then do not depend on the rest of the batch. By
    default PyTorch's generator gives the seeds. A call that does not simply sample, such as a greedy one or a
    beam search, is left to transformers.
    """
    given = {name: value for name, value in options.items() if name != "generation_config"}
    config, _ = model._prepare_generation_config(options.get("generation_config"), **given)
    is_sampling = config.get_generation_mode(options.get("assistant_model")) == GenerationMode.SAMPLE
    if not is_sampling or options.get("custom_generate") is not None:
        return model.generate(inputs, **options)
    # transformers works out `synced_gpus` for a sharded model, and passes it only to its own loops.
    passed = model._extract_generation_mode_kwargs(
        None, {}, options.get("synced_gpus"), None, options.get("streamer")
    )
    return model.generate(inputs, **options | {"custom_generate": _decoder(seed, **passed)})
