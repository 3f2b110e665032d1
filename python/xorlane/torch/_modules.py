"""Subclasses of PyTorch's norm modules, which take the same arguments and load the same state."""

from typing import Any

from torch import Tensor, nn

from ._functional import layer_norm, rms_norm


class RMSNorm(nn.RMSNorm):
    """As `torch.nn.RMSNorm`. `weight_offset` is added to each weight, which then starts that much lower."""

    def __init__(self, *arguments: Any, weight_offset: float = 0.0, **options: Any) -> None:
        self.weight_offset = weight_offset
        super().__init__(*arguments, **options)

    def reset_parameters(self) -> None:
        if self.weight is not None:
            nn.init.constant_(self.weight, 1 - self.weight_offset)

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps, weight_offset=self.weight_offset)


class LayerNorm(nn.LayerNorm):
    """As `torch.nn.LayerNorm`."""

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
