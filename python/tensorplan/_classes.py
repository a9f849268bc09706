"""Types, classes with their slot tables, and the objects that make up a model's module tree."""

from tensorplan._core.classes import (
    Argument,
    Attribute,
    ClassType,
    CompilationUnit,
    Device,
    EnumMember,
    Object,
    Opaque,
    Property,
    Schema,
    SlotPath,
    Type,
)

__all__ = [
    "Argument",
    "Attribute",
    "ClassType",
    "CompilationUnit",
    "Device",
    "EnumMember",
    "Object",
    "Opaque",
    "Property",
    "Schema",
    "SlotPath",
    "Type",
]
