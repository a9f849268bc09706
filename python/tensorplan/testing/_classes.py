"""Hypothesis strategies for types and classes."""

from typing import Literal

from hypothesis import strategies as st

from tensorplan._core.classes import ClassType, Schema, Type

_SIMPLE = ("int", "Tensor", "None", "float", "bool", "str", "complex", "number", "Device", "Any")
_TENSOR_LIKE = ("Tensor", "Optional[Tensor]", "None", "Union[Tensor, int]")
_KINDS: tuple[Literal["regular", "parameter", "buffer"], ...] = ("regular", "parameter", "buffer")
# Few names, so that independent draws often agree and subtyping often holds.
_METHODS = st.lists(st.sampled_from(["forward", "reset"]), unique=True)
_NAMES = st.text("abw_01", min_size=1, max_size=3)


def _methods(inner: st.SearchStrategy[Type]) -> st.SearchStrategy[list[Schema]]:
    arguments = st.dictionaries(st.just("x"), inner)
    schemas = _METHODS.flatmap(
        lambda names: st.tuples(*(st.builds(Schema.of, st.just(n), arguments, inner) for n in names))
    )
    return schemas.map(list)


@st.composite
def _classes(draw: st.DrawFn, inner: st.SearchStrategy[Type], max_attributes: int) -> ClassType:
    made = ClassType(draw(st.sampled_from(["demo.A", "demo.B"])), is_module=draw(st.booleans()))
    for name in draw(st.lists(_NAMES, unique=True, max_size=max_attributes)):
        kind = draw(st.sampled_from(_KINDS)) if made.is_module else "regular"
        made.add_attribute(name, draw(inner) if kind == "regular" else draw(st.sampled_from(_TENSOR_LIKE)), kind)
    for name, value in draw(st.dictionaries(_NAMES, st.none() | st.integers(-9, 9) | _NAMES, max_size=2)).items():
        if name not in made:
            made.add_constant(name, value)
    for method in draw(_methods(inner)):
        made.add_method(method)
    return made


def types(*, named: bool = True, max_leaves: int = 8) -> st.SearchStrategy[Type]:
    """Types of every kind. Without `named` there are no enums, named tuples, classes or interfaces."""

    def around(inner: st.SearchStrategy[Type]) -> st.SearchStrategy[Type]:
        options = [
            inner.map(Type.optional),
            inner.map(Type.list_of),
            st.builds(Type.dict_of, st.sampled_from(["str", "int"]), inner),
            st.lists(inner, max_size=3).map(lambda items: Type.tuple_of(*items)),
            st.lists(inner, min_size=2, max_size=3).map(lambda members: Type.union(*members)),
        ]
        if named:
            fields = st.dictionaries(st.sampled_from("xy"), inner)
            options += [
                st.builds(Type.named_tuple, st.sampled_from(["demo.Pair", "demo.Span"]), fields),
                st.builds(Type.interface, st.just("demo.Stage"), _methods(inner), is_module=st.booleans()),
                _classes(inner, max_attributes=1).map(Type),
            ]
        return st.one_of(options)

    leaves = [Type(name) for name in _SIMPLE]
    if named:
        leaves += [Type.enum("demo.Mode", {"FAST": 1, "EXACT": 2}), Type.enum("demo.Side", {"LEFT": "l"})]
    return st.recursive(st.sampled_from(leaves), around, max_leaves=max_leaves)


def class_types(*, max_attributes: int = 8) -> st.SearchStrategy[ClassType]:
    """Editable classes with attributes of every kind, constants and methods, each in a unit of its own."""
    return _classes(types(max_leaves=4), max_attributes)
