import numpy as np
from numpy.typing import NDArray

__all__ = ["toposort"]

def toposort(node_count: int, ends: NDArray[np.int64], ranks: NDArray[np.int64]) -> NDArray[np.int64]: ...
