"""Graphs without files."""

__all__: list[str] = []
