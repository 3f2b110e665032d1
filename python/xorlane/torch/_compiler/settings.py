"""The options of `torch.compile` that say what the back end takes."""

from dataclasses import dataclass

from torch.fx import Node

from .nodes import value_of
from .pieces import Left


@dataclass(frozen=True)
class Settings:
    # Treats CPU tensors as a GPU's. xorlane runs them on its emulator, which is slow.
    cpu: bool = False
    # Takes whatever it can, even where it expects no gain.
    everything: bool = False

    def check_device(self, node: Node) -> None:
        device = value_of(node).device.type
        if device != "cuda" and not (device == "cpu" and self.cpu):
            raise Left(f"it runs on the device {device}")
