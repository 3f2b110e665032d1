"""The options of `torch.compile` that say what the back end takes."""

from dataclasses import dataclass

import torch
from torch.fx import Node

from .nodes import value_of
from .pieces import Left


@dataclass(frozen=True)
class Settings:
    # Treats CPU tensors as a GPU's. xorlane runs them on its emulator, which is slow.
    cpu: bool = False
    # Takes whatever it can, even where it expects no gain.
    everything: bool = False

    def takes_device(self, device: torch.device) -> bool:
        return bool(device.type == "cuda" or (device.type == "cpu" and self.cpu))

    def takes_device_of(self, node: Node) -> bool:
        return self.takes_device(value_of(node).device)

    def check_device(self, node: Node) -> None:
        if not self.takes_device_of(node):
            raise Left(f"it runs on the device {value_of(node).device.type}")
