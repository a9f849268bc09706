"""Operators that users describe. What a description leaves out stays as it is for an unknown operator."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from tensorplan._core import custom as _custom
from tensorplan._core import model as _native
from tensorplan._core.graph import Fact
from tensorplan._errors import UsageError
from tensorplan._files import StrPath, read_text
from tensorplan._options import name_list

Rule = Callable[..., Fact | Sequence[Fact] | None]


def _giving_a_list(rule: Rule) -> Callable[..., list[Fact]]:
    def call(*args: Any, **kwargs: Any) -> list[Fact]:
        returned = rule(*args, **kwargs)
        if returned is None:
            return []
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        facts = [result for result in results if isinstance(result, Fact)]
        if len(facts) != len(results):
            raise TypeError(f"a rule returns a Fact or a list of them, not {returned!r}")
        return facts

    return call


class Operator:
    """The description of one operator, for `Model.with_operators`. Plans trust it.

    `name` is `mylib::op`, `mylib.op.overload` or `my.domain.Op`, and `params` are its parameters in order. Unless it is
    `pure`, it may alias and write any argument and draw random numbers. `results` (each `fresh`, `view of x`,
    `maybe view of x` or `any`), `writes` and `random` say otherwise. `overwrites` gives, by the index of a fresh
    result, the parameter that the kernel allows it to lie over in an in-place plan.

    `rule` is called as the node calls the operator, with a `Fact` for each tensor, and returns one for each result.
    Without a rule, the shapes that the file records serve.
    """

    def __init__(
        self,
        name: str,
        params: Sequence[str] = (),
        *,
        pure: bool = False,
        results: Sequence[str] = (),
        writes: Sequence[str] | None = None,
        random: bool | None = None,
        elementwise: bool = False,
        overwrites: Mapping[int, str] | None = None,
        rule: Rule | None = None,
    ) -> None:
        if not (rule is None or callable(rule)):
            raise UsageError(f"the rule of {name} must be callable, not {rule!r}")
        try:
            self._description = _custom.Description(
                name,
                name_list(params),
                pure=pure,
                results=name_list(results),
                writes=None if writes is None else name_list(writes),
                random=random,
                elementwise=elementwise,
                overwrites=[*{**(overwrites or {})}.items()],
                rule=None if rule is None else _giving_a_list(rule),
            )
        except (TypeError, OverflowError, UnicodeError) as error:
            raise UsageError(f"{name!r} cannot be described so: {error}") from error

    def __repr__(self) -> str:
        return repr(self._description)


class CustomOperators:
    """The methods of `Model` that describe operators."""

    _native: _native.Model

    def with_operators(self, *operators: Operator | StrPath) -> Self:
        """A model that knows these operators, each an `Operator` or the path of a TOML file of them.

        A description replaces an earlier or built-in one of the same name.
        """
        descriptions = []
        for operator in operators:
            if isinstance(operator, Operator):
                descriptions.append(operator._description)
            elif isinstance(operator, str | os.PathLike):
                shown = os.fsencode(operator).decode(errors="replace")
                descriptions += _custom.from_toml(read_text(operator), shown)
            else:
                raise UsageError(f"{operator!r} is neither an Operator nor the path of a TOML file")
        make: Callable[[_native.Model], Self] = type(self)
        return make(_custom.with_operators(self._native, descriptions))
