"""What is public stays for ever, so a name joins it only on purpose."""

import tensorplan as tp

NAMES = """
Argument Attribute Bank BareBuffer BareGraph BareNode BindingError Buffer ClassError ClassType CompilationUnit
CycleError Device DynamicPlan EnumMember Error Expr Fact Facts FileError Fit Footprint FormatError Graph GraphBuilder
GraphError Handle LimitError Limits Measurement Model Named NoDataError NoFitError Node NodeArgument NotFoundError
Object Opaque Operator Packing Peak Placement Plan PlanError PlanOptions Property Region RunError Schedule Schema
ShapeError ShapeProgram Shrunk Signature SizeOverflowError SlotPath Spec Subgraph Type UnsupportedError UsageError
Value WeightInfo Weights from_exported_program from_onnx infer_op load op_effects pack schedule supported_operators
toposort verify verify_schedule
"""


def test_the_package_exports_these_names_and_no_others():
    assert sorted(set(tp.__all__) - {"__version__"}) == NAMES.split()
    assert {name for name in vars(tp) if not name.startswith("_")} <= {
        *tp.__all__,
        "cli",
        "executorch",
        "report",
        "runtime",
        "testing",
        "tflite",
    }


def test_every_error_is_a_tensorplan_error():
    assert all(issubclass(getattr(tp, name), tp.Error) for name in tp.__all__ if name.endswith("Error"))
