import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorplan as tp
from tensorplan import Type
from tensorplan.testing import types


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("Dict[str,List[ torch.Tensor ]]", "Dict[str, List[Tensor]]"),
        ("list[int] | None", "Optional[List[int]]"),
        ("Union[int, Union[str, int]]", "Union[int, str]"),
        ("Optional[Union[int, str]]", "Optional[Union[int, str]]"),
        ("Union[int, None, str]", "Union[int, NoneType, str]"),
        ("Optional[Optional[int]]", "Optional[int]"),
        ("typing.Tuple[()]", "Tuple[()]"),
        ("Union[None]", "NoneType"),
    ],
)
def test_annotations_print_as_torchscript_writes_them(written, printed):
    assert str(Type(written)) == printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a name"),
        ("List[int", 'expected "]"'),
        ("List[int, int]", "takes one type"),
        ("Dict[str]", "takes two types"),
        ("Union[]", "at least one member"),
        ("Linear", "no type is called Linear"),
        ("int int", "expected the end"),
    ],
)
def test_a_bad_annotation_says_what_is_wrong(text, message):
    with pytest.raises(tp.ClassError, match=message):
        Type(text)


def test_nesting_is_limited_in_text_and_in_calls():
    with pytest.raises(tp.LimitError, match="nesting_depth"):
        Type("List[" * 100_000)
    with pytest.raises(tp.LimitError, match="nest"):
        list(itertools.accumulate(range(1000), lambda inner, _: Type.list_of(inner), initial="int"))
    with pytest.raises(tp.LimitError, match="parts"):
        list(itertools.accumulate(range(60), lambda inner, _: Type.tuple_of(inner, inner), initial="int"))


def test_a_union_is_equal_whatever_its_order():
    assert len({Type("Union[int, None, str]"), Type("Optional[Union[str, int]]")}) == 1


@pytest.mark.parametrize(
    ("sub", "sup", "why_not"),
    [
        ("None", "Optional[int]", None),
        ("Tuple[int, None]", "Tuple[number, Optional[str]]", None),
        ("Optional[int]", "Union[int, str, None]", None),
        ("List[int]", "Any", None),
        ("int", "float", "int is not a subtype of float"),
        ("bool", "int", "bool is not a subtype of int"),
        ("Optional[int]", "int", "NoneType is not a subtype of int"),
        ("List[int]", "List[Any]", "must be equal"),
        ("Dict[str, int]", "Dict[str, Optional[int]]", "must be equal"),
        ("Tuple[int]", "Tuple[int, int]", "it has 1 item, not 2"),
        ("Tuple[int, str]", "Optional[Tuple[int, int]]", "item 1: str is not a subtype of int"),
    ],
)
def test_subtyping_says_why_not(sub, sup, why_not):
    reason = Type(sub).why_not_subtype_of(sup)
    assert reason is None if why_not is None else reason.endswith(why_not)
    assert Type(sub).is_subtype_of(sup) == (why_not is None)


def test_a_named_tuple_is_a_tuple_but_not_the_reverse():
    span = Type.named_tuple("Span", {"start": "int", "stop": "int"})
    assert span.is_subtype_of("Tuple[int, Any]")
    assert "no names" in Type("Tuple[int, int]").why_not_subtype_of(span)
    assert "fields" in span.why_not_subtype_of(Type.named_tuple("Span", {"a": "int", "b": "int"}))


@pytest.mark.parametrize(
    ("method", "why_not"),
    [
        ("run(self, x: Optional[int]) -> Tensor", None),
        ("walk(self, x: int) -> Tensor", "it has no method run"),
        ("run(self) -> Tensor", "it has 0 arguments, not 1"),
        ("run(self, y: int) -> Tensor", "its argument y should be called x"),
        ("run(self, x: str) -> Tensor", "argument x: int is not a subtype of str"),
        ("run(self, x: int) -> int", "the result: int is not a subtype of Optional[Tensor]"),
    ],
)
def test_a_class_is_a_subtype_of_an_interface_whose_methods_it_has(method, why_not):
    runner = tp.ClassType("Runner")
    runner.add_method(method)
    reason = runner.why_not_subtype_of(Type.interface("Runs", ["run(self, x: int) -> Optional[Tensor]"]))
    assert reason is None if why_not is None else reason.endswith(why_not)


def test_only_modules_fit_a_module_interface():
    plain, module = tp.ClassType("Plain"), tp.ClassType("Layer", is_module=True)
    assert plain.why_not_subtype_of(Type.interface("Stage", [], is_module=True)).endswith("it is not a module")
    assert all(module.is_subtype_of(Type.interface("Stage", [], is_module=flag)) for flag in (False, True))
    assert all(plain.is_subtype_of(other) for other in ("Any", "AnyClassType", "Optional[Plain]"))


def test_a_class_and_an_interface_may_mention_each_other():
    node = tp.ClassType("Node")
    node.unit.define(Type.interface("Joins", [tp.Schema("join(self, other: Node) -> Any", node.unit)]))
    node.add_method("join(self, other: Joins) -> Node")
    assert node.is_subtype_of("Joins")


def test_values_have_types():
    mode = Type.enum("Mode", {"FAST": 1})
    cases = [("None", None), ("bool", True), ("int", 1), ("float", 1.0), ("complex", 1j), ("str", "a")]
    cases += [("Device", tp.Device("cpu")), ("Tensor", np.ones(2)), (mode, mode.members["FAST"])]
    cases += [("List[int]", [1]), ("List[str]", ["a"]), ("Tuple[int]", (1,)), ("Dict[str, int]", {"a": 1})]
    for (wanted, _), (actual, value) in itertools.product(cases, cases):
        assert Type(wanted).accepts(value) == (wanted is actual)


def test_schemas_keep_defaults_and_leave_out_the_receiver():
    schema = tp.Schema("def f(self, a: float = 1, *, b: Tuple[str, bool] = ('x\\n', True)) -> None:")
    assert str(schema) == 'f(a: float = 1.0, *, b: Tuple[str, bool] = ("x\\n", True)) -> NoneType'
    assert [(a.default, a.keyword_only) for a in schema.arguments] == [(1.0, False), (("x\n", True), True)]
    assert tp.Schema(str(schema)) == schema


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f(self, a: int)", "must declare a return type"),
        ("f(self, a) -> int", "a has no type"),
        ("f(a: int, a: int) -> int", "twice"),
        ("f(a: int = 'x') -> int", "expected int, got str"),
    ],
)
def test_a_bad_schema_says_what_is_wrong(text, message):
    with pytest.raises(tp.ClassError, match=message):
        tp.Schema(text)


@given(types(named=False))
def test_what_is_printed_parses_back(drawn):
    assert Type(str(drawn)) == drawn


def one_step_wider(narrow):
    """Candidates for supertypes, so that chains are common."""
    yield from (Type.optional(narrow), Type.union("str", narrow), *narrow.arguments)
    if narrow.kind in ("Tuple", "NamedTuple"):
        yield from (Type.tuple_of(*narrow.arguments), Type.tuple_of(*map(Type.optional, narrow.arguments)))
    methods = list((narrow.as_class() or narrow).methods.values())
    if methods:
        vague = [tp.Schema.of(m.name, {a.name: a.type for a in m.arguments}, "Any") for m in methods]
        yield from (Type.interface("I", some, is_module=narrow.is_module) for some in (methods, vague, vague[1:]))


@settings(max_examples=60)
@given(st.lists(types(), min_size=1, max_size=3))
def test_subtyping_is_reflexive_and_transitive(drawn):
    pool = [*drawn, Type("Any"), *(wider for narrow in drawn for wider in one_step_wider(narrow))]
    above = {a: {b for b in pool if a.is_subtype_of(b)} for a in pool}
    for a, supertypes in above.items():
        assert a in supertypes
        assert all(above[b] <= supertypes for b in supertypes)
