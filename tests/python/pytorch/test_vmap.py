"""Under vmap, a call means what it does for one sample."""

import pytest
import torch
import xorlane


def test_a_shape_that_could_mean_two_things_is_refused(noise):
    x = noise(3, 2, 2, 4)
    lengths = torch.tensor([1, 4], device=x.device)
    with pytest.raises(xorlane.ArgumentError, match=r"could mean \[2, 1\] or \[1, 2\]"):
        torch.vmap(lambda each: xorlane.softmax(each, lengths=lengths))(x)


@pytest.mark.parametrize("seeds", [[3], [3, 4, 5, 6]], ids=["shared", "by row"])
def test_seeds_give_the_tokens_of_a_loop(noise, seeds):
    logits = noise(2, 4, 300)
    seed = torch.tensor(seeds, device=logits.device)

    def draw(each):
        return xorlane.sample(each, seed=seed)

    assert torch.vmap(draw)(logits).tolist() == [draw(each).tolist() for each in logits]
