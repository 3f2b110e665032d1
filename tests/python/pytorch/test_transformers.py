"""The sampler beside transformers' own processors, on a real model, and `xorlane.transformers`."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import xorlane

transformers = pytest.importorskip("transformers")
from xorlane.transformers import generate  # noqa: E402

MODEL = "distilbert/distilgpt2"
TEXT = "The quick brown fox jumps over the lazy dog, and the dog does not care about the fox at all."


@pytest.fixture(scope="module")
def model():
    loaded = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    loaded.generation_config.pad_token_id = loaded.generation_config.eos_token_id
    return loaded


@pytest.fixture(scope="module")
def prompt():
    return transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids


def test_the_distribution_is_that_of_transformers_processors(model, prompt):
    """The rows are the logits after every third token of the prompt."""
    with torch.no_grad():
        logits = model(prompt).logits[0, ::3]
    rows, bias = len(logits), {262: -2.5, 11: 1.5, 13: -torch.inf}
    counts = torch.zeros_like(logits, dtype=torch.int32).scatter_(1, prompt.expand(rows, -1), 1)
    ours = {"temperature": 0.8, "repetition_penalty": 1.3, "counts": counts, "softcap": 300}
    ours |= {"bias_tokens": torch.tensor([*bias]), "bias_values": torch.tensor([*bias.values()])}
    earlier = [
        transformers.SequenceBiasLogitsProcessor([[[token], value] for token, value in bias.items()]),
        transformers.RepetitionPenaltyLogitsProcessor(1.3),
        transformers.TemperatureLogitsWarper(0.8),
    ]
    for top_k in (0, 40, 2000):
        filters = [transformers.TopKLogitsWarper(top_k)] if top_k else []
        filters += [transformers.TopPLogitsWarper(0.9), transformers.MinPLogitsWarper(0.02)]
        scores = 300 * (logits.double() / 300).tanh()
        want = transformers.LogitsProcessorList(earlier + filters)(prompt.expand(rows, -1), scores).softmax(1)
        given = ours | {"top_k": top_k, "top_p": 0.9, "min_p": 0.02}
        got = xorlane.sampling_probs(logits, min_p_last=True, **given)
        assert (got > 0).equal(want > 0)
        # These logits are near -100, where the softcap may move one by 4e-5, and each step's f32 by 8e-6.
        torch.testing.assert_close(got.double(), want, rtol=2e-4, atol=0)
    assert not (xorlane.sampling_probs(logits, **given) > 0).equal(want > 0)


def test_generate_draws_the_tokens_of_sample_from_the_config(model, prompt):
    config = transformers.GenerationConfig(
        do_sample=True,
        temperature=0.7,
        top_k=30,
        top_p=0.9,
        min_p=0.05,
        suppress_tokens=[198],
        max_new_tokens=3,
    )
    seeds, seen = torch.tensor([5, 6]), []

    class Watcher(transformers.StoppingCriteria):
        def __call__(self, input_ids, scores):
            seen.append(scores[-1])
            return torch.zeros(len(input_ids), dtype=torch.bool)

    options = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
    output = generate(
        model,
        prompt.expand(2, -1),
        seed=seeds,
        generation_config=config,
        stopping_criteria=[Watcher()],
        **options,
    )
    assert len(output.scores) == 3 and all(a is b for a, b in zip(seen, output.scores, strict=True))
    for position, (logits, scores) in enumerate(zip(output.logits, output.scores, strict=True)):
        logits = logits.index_fill(1, torch.tensor(198), -torch.inf)
        settings = {"temperature": 0.7, "top_k": 30, "top_p": 0.9, "min_p": 0.05, "min_p_last": True}
        tokens = xorlane.checked_sample(logits, seed=seeds, position=position, **settings).tokens
        assert tokens.equal(output.sequences[:, prompt.shape[1] + position])
        torch.testing.assert_close(
            xorlane.sampling_probs(logits, **settings), scores.softmax(1), rtol=1e-4, atol=0
        )


def test_what_xorlane_does_not_do_is_left_to_transformers(model, prompt):
    for options in ({}, {"num_beams": 2}):
        assert generate(model, prompt, max_new_tokens=2, **options).equal(
            model.generate(prompt, max_new_tokens=2, **options)
        )
    # Typical sampling comes after the filters, so all of them must run before it. It keeps one token here.
    options = {"do_sample": True, "temperature": 1.5, "top_k": 20, "typical_p": 1e-6, "max_new_tokens": 3}
    assert generate(model, prompt, **options).equal(model.generate(prompt, **options))


def test_streaming_pytorchs_seed_and_bad_logits(model, prompt):
    class Streamer(list):
        put = list.append

        def end(self):
            self.append(None)

    def tokens(seed, **options):
        torch.manual_seed(seed)
        return generate(model, input_ids=prompt, do_sample=True, max_new_tokens=3, **options)[0, -3:].tolist()

    assert tokens(1, streamer=(streamer := Streamer())) == tokens(1) != tokens(2)
    assert [each and int(each) for each in streamer[1:]] == [*tokens(1), None]
    with pytest.raises(RuntimeError, match="has a NaN"):
        tokens(1, logits_processor=[lambda input_ids, scores: scores * torch.nan])


def test_the_decoding_example():
    example = Path(__file__).parents[3] / "examples/batched_decoding.py"
    output = subprocess.check_output([sys.executable, example, "--model", MODEL, "--steps", "4"], text=True)
    assert output.count(", the same alone") == 5
