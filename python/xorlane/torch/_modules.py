"""PyTorch's own norms with another forward pass, so that they have its arguments and load its state."""

from torch import Tensor, nn

from ._functional import layer_norm, rms_norm


class RMSNorm(nn.RMSNorm):
    """As `torch.nn.RMSNorm`."""

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class LayerNorm(nn.LayerNorm):
    """As `torch.nn.LayerNorm`."""

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
