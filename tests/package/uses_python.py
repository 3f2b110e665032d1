import importlib.metadata
import importlib.resources
import subprocess
import sys
from pathlib import Path

import numpy as np
import xorlane

x = np.float32([1, 3, 2, 0])
assert xorlane.topk(x, 1)[1].tolist() == [1]
assert abs(xorlane.sum(xorlane.softmax(x)) - 1) < 1e-6
assert (importlib.resources.files(xorlane) / "_core.pyi").is_file()
assert xorlane.__version__ == importlib.metadata.version("xorlane")
assert Path(xorlane.__file__).is_relative_to(sys.prefix)
assert b"topK" in subprocess.check_output(
    [Path(sys.prefix, "bin/xorlane"), "explain", "topk", "f32", "8x99", "-k2"]
)
