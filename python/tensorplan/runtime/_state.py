"""A session's own copy of a model's weights. The file is only read, and weights that share a storage there do here."""

import numpy as np
import torch

from tensorplan._errors import Error, UnsupportedError
from tensorplan._weights import Weights
from tensorplan.runtime._kernels import Wrapper, dtype_of
from tensorplan.runtime._layout import over


def copy_weights(weights: Weights) -> dict[str, torch.Tensor | Wrapper]:
    copies: dict[str, torch.Tensor | Wrapper] = {}
    for name in weights:
        info = weights.info(name)
        if not info.has_data and info.nbytes and info.byte_range == (0, 0):
            copies[name] = Wrapper(name, copies)
        elif name not in copies:
            copies |= _copy_storage(weights, (name, *info.tied_to))
    return {name: copies[name] for name in weights}


def _copy_storage(weights: Weights, names: tuple[str, ...]) -> dict[str, torch.Tensor]:
    stored = {name: weights._find(name)[1] for name in names}
    parts = {}
    for name, tensor in stored.items():
        try:
            if tensor.bits < 8:
                raise UnsupportedError(f"the runtime has no tensors of {tensor.dtype}")
            if 0 not in tensor.shape:
                parts[tensor.byte_range] = np.asarray(tensor.data())
        except Error as error:
            raise type(error)(f"the weight {name!r}: {error}") from None
    memory = torch.zeros(max((end for _, end in parts), default=0), dtype=torch.uint8)
    for (start, end), part in parts.items():
        memory.numpy()[start:end] = part
    storage = memory.untyped_storage()
    return {
        name: over(storage, dtype_of(tensor.dtype), tensor.storage_offset, tensor.shape, tensor.strides)
        for name, tensor in stored.items()
    }
