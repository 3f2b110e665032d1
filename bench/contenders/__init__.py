"""The libraries that are timed. Every peer but PyTorch takes part only where its package is installed."""

from .contender import Contender
from .cub import CubScan, CubSegmentedSum, CubTopK
from .flashinfer import FlashInferSampler, FlashInferTopK
from .liger import Liger
from .pytorch import Eager, TorchCompile
from .triton import TritonSoftmax
from .unfused import CublasThenXorlane

# Liger is last because it overwrites its inputs.
PEERS: list[Contender] = [
    Eager(),
    TorchCompile(),
    TritonSoftmax(),
    CubTopK(),
    CubScan(),
    CubSegmentedSum(),
    FlashInferTopK(),
    FlashInferSampler(),
    CublasThenXorlane(),
    Liger(),
]
