"""Flags that several commands share: the model, its sizes, and the options of a plan."""

import argparse
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from tensorplan._errors import UsageError
from tensorplan._model import Model, load
from tensorplan._options import Limits, PlanOptions

if TYPE_CHECKING:
    from tensorplan._measure.process import Runner


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not (equals and name.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value.strip()


def _size(text: str) -> int | str:
    return int(text) if text.isascii() and text.removeprefix("-").isdigit() and len(text) < 40 else text


def shape(text: str) -> list[int | str]:
    """`4,512` or `4x512`, with or without brackets. Commas inside a call, as in `min(P,8)`, do not split."""
    text = text.strip()
    if text[:1] + text[-1:] in ("()", "[]") and "(" not in text[1:].partition(")")[2]:
        text = text[1:-1]
    # Other names may have an x in them, so only numbers and names in capitals are joined by one.
    if re.fullmatch(r"([0-9]+|[A-Z]+)(\s*[x\u00d7]\s*([0-9]+|[A-Z]+))+", text) and re.search(r"[0-9]", text):
        text = re.sub(r"[x\u00d7]", ",", text)
    dims = [""]
    depth = 0
    for character in text.strip().removesuffix(","):
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            dims.append("")
        else:
            dims[-1] += character
    return [] if dims == [""] else [_size(dim.strip()) for dim in dims]


def _repeated(parser: Any, flag: str, metavar: str, summary: str, *synonyms: str) -> None:
    parser.add_argument(flag, *synonyms, type=_pair, action="append", default=[], metavar=metavar, help=summary)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .pt2, .onnx, .tflite or .pt file")
    parser.add_argument("--program", metavar="NAME", help="which program of an archive that holds several")
    _repeated(parser, "--limit", "NAME=N", "change a cap on what the file may cost, such as nodes=9000000")


def add_overrides(parser: argparse.ArgumentParser, *synonyms: str) -> None:
    _repeated(
        parser,
        "--assume",
        "VALUE=batch,8",
        "set a value's shape; for an input, a new name makes a dim symbolic",
        *synonyms,
    )

    parser.add_argument(
        "--ops", action="append", default=[], metavar="FILE", help="a TOML file that describes operators"
    )


def open_model(arguments: argparse.Namespace) -> Model:
    caps: dict[str, Any] = {name: _size(cap) for name, cap in arguments.limit}
    model = load(arguments.model, arguments.program, limits=Limits(**caps) if caps else None)
    if files := getattr(arguments, "ops", ()):
        model = model.with_operators(*files)
    for name, text in getattr(arguments, "assume", ()):
        model = model.assume(name, shape=shape(text))
    # What is said of a model here changes its analysis, and not what a runtime is given.
    model._is_its_file = True
    model._program = arguments.program
    return model


def add_sizes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sizes", "Those that are neither given nor implied are the example's.")
    _repeated(group, "--shape", "INPUT=4,512", "an input's shape; INPUT may have * and ?, and a dim may be like P+1")
    _repeated(group, "--value", "INPUT=40", "an integer input's value")
    _repeated(group, "--dim", "SYMBOL=4", "the value of a variable, or of one of the model's symbols")
    _repeated(group, "--bound", "NAME=100", "the most that a data-dependent size will be; may be a variable")


def _by_name(flag: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise UsageError(f"{flag} gives {name} twice, as {found[name]} and as {value}")
    return found


def sizes(arguments: argparse.Namespace) -> dict[str, Any]:
    """The `shapes`, `dims` and `bounds` keywords of a call."""
    shapes = [(name, shape(text)) for name, text in arguments.shape]
    return {
        "shapes": _by_name("--shape", shapes + [(name, _size(text)) for name, text in arguments.value]),
        "dims": _by_name("--dim", [(name, _size(text)) for name, text in arguments.dim]),
        "bounds": _by_name("--bound", [(name, _size(text)) for name, text in arguments.bound]),
    }


def case(text: str) -> tuple[str, dict[str, int | str]]:
    """`decode:S=1,P=4096`. Without a name, the text is its own."""
    name, _, given = text.rpartition(":")
    return name or text, _by_name("--case", [(key, _size(size)) for key, size in map(_pair, given.split(","))])


def _switch(text: str) -> tuple[str, bool]:
    name, value = _pair(text)
    if value.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"{name} is true or false, not {value!r}")
    return name, value.lower() in ("true", "1")


def add_runner(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "real runs", "These run the model, and PyTorch can run code from a file: use files that you trust."
    )
    group.add_argument("--threads", type=int, metavar="N", help="for each operator (default: the runtime's choice)")
    group.add_argument(
        "--session-option",
        type=_switch,
        action="append",
        default=[],
        metavar="NAME=false",
        help="for ONNX Runtime: enable_mem_pattern, enable_mem_reuse or enable_cpu_mem_arena",
    )
    group.add_argument("--timeout", type=float, metavar="SECONDS", help="for each child process (default 600)")


def runner(arguments: argparse.Namespace, model: Model, runtime: str | None = None) -> "Runner":
    from tensorplan._measure.process import runner_for

    session_options = _by_name("--session-option", arguments.session_option)
    return runner_for(model, runtime, arguments.threads, session_options, arguments.timeout)


def add_options(parser: argparse.ArgumentParser) -> None:
    search = parser.add_argument_group("search")
    search.add_argument(
        "--order", default="memory", metavar="NAME", help="memory (default), file, depth_first or largest_first"
    )
    search.add_argument("--effort", type=float, default=1.0, metavar="X", help="scale the work budget (default 1)")
    runtime = parser.add_argument_group("your runtime")
    runtime.add_argument("--alignment", type=int, metavar="N", help="of every buffer (default 64, and 16 for .tflite)")
    runtime.add_argument(
        "--in-place",
        action=argparse.BooleanOptionalAction,
        help="elementwise results may overwrite a dying input (on for .tflite)",
    )
    for flag, metavar, summary in (
        ("--in-place-add", "OP", "another operator whose kernel allows that"),
        ("--in-place-remove", "OP", "an operator whose kernel does not"),
        ("--caller-output", "NAME", "an output, or a pattern of outputs, kept in the caller's memory"),
    ):
        runtime.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
    _repeated(
        runtime, "--scratch", "OP=1MiB", "workspace for an operator or a node: bytes, or like 4*inputs[0].numel()"
    )
    runtime.add_argument(
        "--inputs-in-arena",
        action=argparse.BooleanOptionalAction,
        help="inputs get buffers, which are reused (on for .tflite)",
    )
    runtime.add_argument("--count-presumed-tied", action="store_true", help="count weights that only seem to be tied")
    runtime.add_argument("--write-back", action="store_true", help="write declared mutations straight into their state")
    runtime.add_argument(
        "--weight-nodes",
        choices=("run", "load", "fuse"),
        default="run",
        help="nodes that depend on weights alone run on every call (default), once at load, or fused",
    )


def options(arguments: argparse.Namespace) -> PlanOptions:
    given = {
        "order": arguments.order,
        "effort": arguments.effort,
        "alignment": arguments.alignment,
        "in_place": arguments.in_place,
        "in_place_add": arguments.in_place_add,
        "in_place_remove": arguments.in_place_remove,
        "scratch": dict(arguments.scratch),
        "write_back": arguments.write_back,
        "caller_outputs": arguments.caller_output,
        "inputs_in_arena": arguments.inputs_in_arena,
        "count_presumed_tied": arguments.count_presumed_tied,
        "weight_nodes": arguments.weight_nodes,
    }
    return cast(PlanOptions, {name: value for name, value in given.items() if value is not None})
