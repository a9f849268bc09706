"""Operators that run subgraphs or wrap a call. A subgraph arrives as a callable that runs it in its node's scratch.

What a subgraph returns lies in that scratch, so a loop copies it out before it runs the next one there.
"""

from collections.abc import Sequence
from typing import Any

import torch

from tensorplan._errors import UnsupportedError
from tensorplan.runtime._kernels import Kernel


def leaves(nested: Any) -> list[Any]:
    return [leaf for item in nested for leaf in leaves(item)] if isinstance(nested, list | tuple) else [nested]


def _kept(values: Sequence[Any]) -> list[Any]:
    return [value.clone() if isinstance(value, torch.Tensor) else value for value in values]


def _cond(predicate: Any, then: Kernel, otherwise: Kernel, *operands: Any) -> Any:
    return (then if predicate else otherwise)(*leaves(operands))


def _while_loop(condition: Kernel, body: Kernel, carried: Sequence[Any], *rest: Any) -> Any:
    while condition(*carried, *leaves(rest))[0]:
        carried = _kept(body(*carried, *leaves(rest)))
    return carried


def _scan(body: Kernel, carried: Sequence[Any], stacks: Any, *rest: Any) -> Any:
    steps = []
    count = len(carried)
    for rows in zip(*(stack.unbind() for stack in leaves(stacks)), strict=True):
        returned = _kept(body(*carried, *rows, *leaves(rest)))
        carried = returned[:count]
        steps.append(returned[count:])
    if not steps:
        raise ValueError("it needs at least one row")
    return [*carried, *(torch.stack(rows) for rows in zip(*steps, strict=True))]


def _autocast(device: str, dtype: Any, enabled: bool, _cache: Any, body: Kernel, *operands: Any) -> Any:
    if dtype is None and device != "cpu" and not torch.is_autocast_enabled("cpu"):
        dtype = torch.float16
    with torch.autocast("cpu", dtype, enabled, cache_enabled=False):
        return body(*leaves(operands))


def _call(body: Kernel, *operands: Any, **_hints: Any) -> Any:
    return body(*leaves(operands))


def _with_effects(token: Any, kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    return token.clone(), kernel(*args, **kwargs)


def _on_copies(name: str) -> Kernel:
    def call(kernel: Kernel, /, **kwargs: Any) -> Any:
        __import__("torch._higher_order_ops.auto_functionalize")
        return getattr(torch.ops.higher_order, name)(kernel, **kwargs)

    return call


_OPERATORS: dict[str, Kernel] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": lambda body, stacks, *rest: _scan(body, (), stacks, *rest),
    "wrap": _call,
    "strict_mode": _call,
    "tag_activation_checkpoint": _call,
    "invoke_subgraph": lambda body, _identifier, *operands: _call(body, *operands),
    "wrap_with_set_grad_enabled": lambda _enabled, body, *operands: _call(body, *operands),
    "wrap_with_autocast": _autocast,
    "with_effects": _with_effects,
    "auto_functionalized": _on_copies("auto_functionalized"),
    "auto_functionalized_v2": _on_copies("auto_functionalized_v2"),
}


def higher_order(name: str) -> Kernel:
    if name not in _OPERATORS:
        raise UnsupportedError(f"the runtime does not run the higher-order operator {name!r}")
    return _OPERATORS[name]
