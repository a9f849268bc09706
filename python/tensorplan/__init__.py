"""The load-time half of an ML runtime: signature, weights, shapes, execution order and memory arena."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from tensorplan._builder import GraphBuilder, Handle, Subgraph, from_exported_program, from_onnx
from tensorplan._core import __version__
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
from tensorplan._core.graph import Expr, Fact, Facts, Graph, Node, Value
from tensorplan._custom import Operator
from tensorplan._errors import (
    BindingError,
    ClassError,
    CycleError,
    Error,
    FileError,
    FormatError,
    GraphError,
    LimitError,
    NoDataError,
    NoFitError,
    NotFoundError,
    PlanError,
    RunError,
    ShapeError,
    SizeOverflowError,
    UnsupportedError,
    UsageError,
)
from tensorplan._graph import Named, NodeArgument, infer_op, op_effects, supported_operators
from tensorplan._model import Model, load, verify
from tensorplan._options import Limits, PlanOptions
from tensorplan._order import toposort
from tensorplan._pack import Packing, pack
from tensorplan._plan import Buffer, DynamicPlan, Fit, Footprint, Peak, Placement, Plan
from tensorplan._program import ShapeProgram
from tensorplan._schedule import Bank, BareBuffer, BareGraph, BareNode, Schedule, schedule, verify_schedule
from tensorplan._shrink import Region, Shrunk
from tensorplan._weights import Signature, Spec, WeightInfo, Weights

if _TYPE_CHECKING:
    from tensorplan._measure.measurement import Measurement

__all__ = [
    "Argument",
    "Attribute",
    "Bank",
    "BareBuffer",
    "BareGraph",
    "BareNode",
    "BindingError",
    "Buffer",
    "ClassError",
    "ClassType",
    "CompilationUnit",
    "CycleError",
    "Device",
    "DynamicPlan",
    "EnumMember",
    "Error",
    "Expr",
    "Fact",
    "Facts",
    "FileError",
    "Fit",
    "Footprint",
    "FormatError",
    "Graph",
    "GraphBuilder",
    "GraphError",
    "Handle",
    "LimitError",
    "Limits",
    "Measurement",
    "Model",
    "Named",
    "NoDataError",
    "NoFitError",
    "Node",
    "NodeArgument",
    "NotFoundError",
    "Object",
    "Opaque",
    "Operator",
    "Packing",
    "Peak",
    "Placement",
    "Plan",
    "PlanError",
    "PlanOptions",
    "Property",
    "Region",
    "RunError",
    "Schedule",
    "Schema",
    "ShapeError",
    "ShapeProgram",
    "Shrunk",
    "Signature",
    "SizeOverflowError",
    "SlotPath",
    "Spec",
    "Subgraph",
    "Type",
    "UnsupportedError",
    "UsageError",
    "Value",
    "WeightInfo",
    "Weights",
    "__version__",
    "from_exported_program",
    "from_onnx",
    "infer_op",
    "load",
    "op_effects",
    "pack",
    "schedule",
    "supported_operators",
    "toposort",
    "verify",
    "verify_schedule",
]


def __getattr__(name: str) -> object:
    # These need optional packages, so they are imported only when they are asked for.
    if name in ("executorch", "runtime", "testing", "tflite"):
        import importlib

        return importlib.import_module(f"{__name__}.{name}")
    # Most callers start no process, and need not wait for the modules that do.
    if name == "Measurement":
        from tensorplan._measure.measurement import Measurement

        return Measurement
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
