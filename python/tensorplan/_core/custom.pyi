from collections.abc import Callable, Sequence
from typing import Self, final

from tensorplan._core.graph import Fact
from tensorplan._core.model import Model

__all__ = ["Description", "from_toml", "with_operators"]

@final
class Description:
    def __new__(
        cls,
        name: str,
        params: Sequence[str],
        *,
        pure: bool,
        results: Sequence[str],
        writes: Sequence[str] | None,
        random: bool | None,
        elementwise: bool,
        overwrites: Sequence[tuple[int, str]],
        rule: Callable[..., Sequence[Fact]] | None,
    ) -> Self: ...

def from_toml(text: str, source: str) -> list[Description]: ...
def with_operators(model: Model, descriptions: Sequence[Description]) -> Model: ...
