from collections.abc import Callable, Sequence
from typing import Literal, final

import numpy as np
from numpy.typing import NDArray

__all__ = ["Buffers"]

@final
class Buffers:
    @staticmethod
    def from_columns(lower: NDArray[np.int64], upper: NDArray[np.int64], size: NDArray[np.uint64]) -> Buffers: ...
    @staticmethod
    def from_csv(data: bytes) -> Buffers: ...
    def to_csv(self, offsets: Sequence[int]) -> str: ...
    def pack(
        self,
        capacity: int | None,
        alignment: int,
        effort: float,
        progress: Callable[[str, float, int, int], object] | None,
    ) -> tuple[Literal["fits", "impossible", "unknown", "optimal", "feasible"], NDArray[np.int64], int, int]: ...
