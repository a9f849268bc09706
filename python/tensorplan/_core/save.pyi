from tensorplan._core.model import Model, Plan

__all__ = ["save"]

def save(model: Model, path: str, plan: Plan | None) -> None: ...
