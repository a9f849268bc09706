"""PyTorch: the module of a loaded program, with gradients off."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree as pytree

from tensorplan._measure import child

VERSION = torch.__version__


class Session(child.Session):
    def __init__(self, request: child.Request) -> None:
        if request.threads:
            torch.set_num_threads(request.threads)
        torch.set_grad_enabled(False)
        torch.manual_seed(0)
        if request.program is None:
            program = torch.export.load(request.path)
        else:
            from torch.export.pt2_archive._package import load_pt2

            program = load_pt2(request.path).exported_programs[request.program]
        self._module = program.module()
        self._nesting = program.call_spec.in_spec
        self._arguments = [it.arg for it in program.graph_signature.input_specs if it.kind == InputKind.USER_INPUT]

    def run(self, inputs: Mapping[str, Any]) -> Any:
        leaves = [it.value if isinstance(it, ConstantArgument) else _tensor(inputs[it.name]) for it in self._arguments]
        args, kwargs = pytree.tree_unflatten(leaves, self._nesting)
        return self._module(*args, **kwargs)

    def arrays(self, results: Any) -> list[Any]:
        return [_array(leaf) for leaf in pytree.tree_leaves(results) if leaf is not None]


def _tensor(given: Any) -> Any:
    if not isinstance(given, np.ndarray):
        return given
    if hasattr(np, given.dtype.name) or given.dtype == bool:
        return torch.from_numpy(given)
    # PyTorch has bfloat16 and the 8-bit floats under the names of ml_dtypes, but takes no arrays of them.
    return torch.from_numpy(given.view(f"int{8 * given.itemsize}")).view(getattr(torch, given.dtype.name))


def _array(leaf: Any) -> Any:
    if not isinstance(leaf, torch.Tensor):
        return np.asarray(leaf)
    dense = leaf.to_dense()
    return (dense.float() if dense.is_floating_point() and dense.itemsize < 4 else dense).numpy(force=True)
