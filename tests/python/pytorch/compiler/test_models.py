"""A training step of small models from transformers and timm, compiled with every piece taken."""

import copy
import os

import pytest
import torch
from compiling import BACKEND, Compiled, error_of

DECODER = {
    **{"vocab_size": 67, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "use_cache": False},
}
ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 4}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2, "experts_implementation": "batched_mm"}
TRANSFORMERS = {
    "llama": ("CausalLM", DECODER),
    "qwen3": ("CausalLM", DECODER),
    "gemma2": ("CausalLM", DECODER),
    "gpt_oss": ("CausalLM", DECODER | EXPERTS),
    "gpt2": ("CausalLM", ENCODER | {"vocab_size": 67, "use_cache": False}),
    "bert": ("MaskedLM", ENCODER | {"vocab_size": 67}),
    "t5": (
        "Seq2SeqLM",
        {"vocab_size": 67, "d_model": 32, "d_ff": 48, "d_kv": 8, "num_layers": 1, "num_heads": 4},
    ),
}
TIMM = {
    "vit_tiny_patch16_224": {"img_size": 32, "embed_dim": 24, "depth": 1},
    "convnextv2_atto": {"depths": (1, 0, 0, 1), "dims": (8, 8, 8, 16)},
    "swin_tiny_patch4_window7_224": {
        "img_size": 32,
        "window_size": 4,
        "embed_dim": 12,
        "depths": (2,),
        "num_heads": (3,),
    },
}


def workload(name):
    """Returns a model, and a function of it that gives a loss and logits."""
    if name in TIMM:
        model = pytest.importorskip("timm").create_model(name, num_classes=11, **TIMM[name])
        images, labels = torch.randn(3, 3, 32, 32), torch.tensor([1, 10, 4])

        def classify(model):
            like = next(model.parameters())
            logits = model(images.to(like))
            return torch.nn.functional.cross_entropy(logits, labels.to(like.device)), logits

        return model, classify
    transformers = pytest.importorskip("transformers")
    head, sizes = TRANSFORMERS[name]
    tokens = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0, "decoder_start_token_id": 0}
    config = transformers.AutoConfig.for_model(name, **sizes, **tokens)
    model = getattr(transformers, f"AutoModelFor{head}").from_config(config, attn_implementation="eager")
    text = torch.randint(1, 67, (2, 6))

    def predict(model):
        results = model(input_ids=text.to(model.device), labels=text.to(model.device), use_cache=False)
        return results.loss, results.logits

    return model, predict


def step(run, model):
    """The logits, and all the gradients in one vector."""
    loss, logits = run(model)
    gradients = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True, materialize_grads=True)
    return logits, torch.cat([each.flatten() for each in gradients])


@pytest.mark.parametrize("name", [*TRANSFORMERS, *TIMM])
def test_a_model_is_as_accurate_as_without_xorlane(noise, name):
    model, run = workload(name)
    dtype = getattr(torch, os.environ.get("XORLANE_TEST_DTYPE", "float32"))
    model = model.to(noise(1).device, dtype).eval()  # Dropout would draw other numbers.
    exact = step(run, copy.deepcopy(model).double())
    theirs = step(torch.compile(run) if os.environ.get("XORLANE_TEST_INDUCTOR") else run, model)
    compiled = Compiled(run, backend=BACKEND)
    for got, other, truth in zip(step(compiled, model), theirs, exact, strict=True):
        print(f"{name}: {error_of(got, truth):.2e} against {error_of(other, truth):.2e}", compiled.counts)
        assert error_of(got, truth) <= 1.5 * error_of(other, truth) + torch.finfo(dtype).eps
    assert sum(count > 0 for count in compiled.counts) >= 2
    assert not [reason for reason in compiled.reasons if "refuses" in reason]
