import gc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import tensorplan as tp
from tensorplan.testing import class_types

# The model's types are the sets of values that they admit.
VALUES = {"int": 3, "str": "a", "Tensor": np.ones(1), "NoneType": None}
ADMITS = {name: {name} for name in VALUES} | {
    "Optional[int]": {"int", "NoneType"},
    "Optional[Tensor]": {"Tensor", "NoneType"},
    "Union[Tensor, int]": {"Tensor", "int"},
    "Any": {*VALUES, "anything else"},
}
TENSOR_LIKE = {"Tensor", "NoneType", "Optional[Tensor]", "Union[Tensor, int]"}
NAMES = st.sampled_from("abcde")
TYPES = st.sampled_from(list(ADMITS))
KINDS = st.sampled_from(["regular", "regular", "parameter", "buffer"])


def succeeds(action, *arguments):
    try:
        action(*arguments)
    except (tp.ClassError, tp.NotFoundError):
        return False
    return True


def rows(table):
    return [(attribute.name, str(attribute.type), attribute.kind) for attribute in table]


class SlotTables(RuleBasedStateMachine):
    """The model changes only when an edit should succeed, so the invariants show that a refusal changes nothing."""

    @initialize(is_module=st.booleans())
    def start(self, is_module):
        self.table = tp.ClassType("demo.M", is_module=is_module)
        self.attributes, self.constants, self.methods = {}, {}, []
        self.objects, self.paths, self.stale_objects, self.stale_paths = [], [], [], []
        self.make_object()

    def allows(self, type, kind):
        return kind == "regular" or (self.table.is_module and type in TENSOR_LIKE)

    def is_unused(self, name):
        return name not in self.attributes and name not in self.constants

    def end_layout(self):
        self.stale_objects += [made for made, _ in self.objects]
        self.stale_paths += self.paths
        self.objects, self.paths = [], []
        self.make_object()

    @rule(name=NAMES, type=TYPES, kind=KINDS, or_check=st.booleans())
    def add_attribute(self, name, type, kind, or_check):
        add = self.table.add_or_check_attribute if or_check else self.table.add_attribute
        if self.is_unused(name) and self.allows(type, kind):
            assert add(name, type, kind) == len(self.attributes)
            self.attributes[name] = (type, kind)
        else:
            known, known_kind = self.attributes.get(name, (None, None))
            assert succeeds(add, name, type, kind) == (
                or_check and kind == known_kind and ADMITS[type] <= ADMITS[known]
            )

    @rule(name=NAMES)
    def remove_attribute(self, name):
        assert succeeds(self.table.remove_attribute, name) == (name in self.attributes)
        if self.attributes.pop(name, None):
            self.end_layout()

    @rule(name=NAMES, type=TYPES)
    def change_type(self, name, type):
        old, kind = self.attributes.get(name, (None, None))
        allowed = old is not None and self.allows(type, kind)
        assert succeeds(self.table.change_attribute_type, name, type) == allowed
        if allowed and type != old:
            self.attributes[name] = (type, kind)
            self.end_layout()

    @rule(name=NAMES, value=st.integers(0, 9))
    def add_or_remove_constant(self, name, value):
        assert succeeds(self.table.add_constant, name, value) == self.is_unused(name)
        if self.is_unused(name):
            self.constants[name] = value
        else:
            assert succeeds(self.table.remove_constant, name) == (self.constants.pop(name, None) is not None)

    @rule(name=NAMES)
    def add_or_remove_method(self, name):
        assert succeeds(self.table.add_method, f"{name}(self) -> int") == (name not in self.methods)
        if name in self.methods:
            self.table.remove_method(name)
            self.methods.remove(name)
        else:
            self.methods.append(name)

    @rule(slot=st.integers(0, 4), type=TYPES, narrower=st.booleans())
    def refine_or_widen(self, slot, type, narrower):
        old = rows(self.table)
        new = [(name, type if at == slot else known, kind) for at, (name, known, kind) in enumerate(old)]
        pairs = zip(new, old, strict=True) if narrower else zip(old, new, strict=True)
        allowed = all(ADMITS[a[1]] <= ADMITS[b[1]] for a, b in pairs) and all(self.allows(*row[1:]) for row in new)
        retype, types = self.table.refine if narrower else self.table.widen, [row[1] for row in new]
        assert not succeeds(retype, [*types, "int"])
        assert succeeds(retype, types) == allowed
        if allowed:
            result = retype(types)
            assert (result, rows(result), list(result.methods), result.constants) == (self.table, new, self.methods, {})

    @rule()
    def make_object(self):
        self.objects.append((tp.Object(self.table), {}))

    @precondition(lambda self: self.attributes)
    @rule(data=st.data(), value=st.sampled_from(list(VALUES)), by_slot=st.booleans())
    def set_value(self, data, value, by_slot):
        (made, values), name = data.draw(st.sampled_from(self.objects)), data.draw(st.sampled_from([*self.attributes]))
        store, key = (made.set_slot, self.table.slot(name)) if by_slot else (made.__setitem__, name)
        fits = value in ADMITS[self.attributes[name][0]]
        assert succeeds(store, key, VALUES[value]) == fits
        if fits:
            values[name] = VALUES[value]
            self.paths.append(made.resolve(name))

    @invariant()
    def slots_are_dense_ordered_and_inverse_to_names(self):
        assert rows(self.table) == [(name, *rest) for name, rest in self.attributes.items()]
        assert [str(type) for type in self.table.contained_types] == [type for type, _ in self.attributes.values()]
        for slot, name in enumerate(self.attributes):
            assert (self.table.slot(name), self.table[slot].name, self.table[name].slot) == (slot, name, slot)
        assert not succeeds(self.table.__getitem__, len(self.attributes))

    @invariant()
    def constants_have_their_own_slots_and_names(self):
        assert list(self.table.constants.items()) == list(self.constants.items())
        for slot, (name, value) in enumerate(self.constants.items()):
            assert (self.table.find_constant_slot(name), self.table.constant(slot)) == (slot, value)
            assert name not in self.table
        assert list(self.table.methods) == self.methods

    @invariant()
    def objects_read_what_was_set_or_fail(self):
        for made, values in self.objects:
            assert {name: made[name] for name in made} == values
            assert all(made.get_slot(self.table.slot(name)) == value for name, value in values.items())
            assert all(made[path] == values[str(path)] for path in self.paths if str(path) in values)
        readers = [(self.objects[0][0].__getitem__, path) for path in self.stale_paths]
        readers += [pair for made in self.stale_objects for pair in [(made.__getitem__, "a"), (made.get_slot, 0)]]
        for read, key in readers:
            with pytest.raises(tp.ClassError, match="out of date"):
                read(key)


TestSlotTables = SlotTables.TestCase
TestSlotTables.settings = settings(max_examples=60)


def module(*methods):
    made = tp.ClassType("demo.M", is_module=True)
    for method in methods:
        made.add_method(method)
    return made


@settings(max_examples=30)
@given(class_types())
def test_a_copy_has_everything_and_is_edited_alone(original):
    copy = original.copy()
    assert (copy, copy.constants, copy.methods) == (original, original.constants, original.methods)
    assert copy.attributes == original.refine(original.contained_types).attributes == original.attributes
    copy.add_attribute("added", "int")
    assert "added" not in original


def test_classes_are_equal_by_name_within_a_unit():
    unit = tp.CompilationUnit()
    linear = tp.ClassType("nn.Linear", unit=unit, doc="Affine.", unresolved_attributes=["cache"])
    assert unit.find_class("nn.Linear") == linear == tp.Type("nn.Linear", unit) != tp.ClassType("nn.Linear")
    assert unit.classes["nn.Linear"].doc == "Affine."
    with pytest.raises(tp.ClassError, match="already has a type"):
        tp.ClassType("nn.Linear", unit=unit)
    with pytest.raises(tp.NotFoundError, match="could not be given a type"):
        linear.slot("cache")
    unit.define_function("nn.call(layer: nn.Linear) -> Tensor")
    assert unit.find_function("nn.call").arguments[0].type == linear


def test_a_class_keeps_alive_the_classes_that_it_mentions():
    outer = tp.ClassType("Outer")
    outer.add_attribute("inner", tp.Type.list_of(tp.ClassType("Inner", doc="still here")))
    gc.collect()
    assert outer["inner"].type.arguments[0].as_class().doc == "still here"


def test_static_methods_and_properties():
    made = module("run(self) -> int")
    made.add_static_method("make(size: int) -> demo.M")
    made.add_property("size", "get(self) -> int", "set(self, value: int) -> None")
    assert (made.find_static_method("make").returns, made.find_method("make")) == (made, None)
    assert made.find_property("size").setter.name == "set"
    assert not succeeds(made.add_static_method, "run() -> int")
    assert not succeeds(made.add_property, "size", "get(self) -> int")
    assert not succeeds(made.add_property, "other", "get(self, index: int) -> int")
    assert not succeeds(made.add_property, "other", "get(self) -> int", "set(self) -> None")


@pytest.mark.parametrize(
    ("arguments", "hook", "refusal"),
    [
        ("x: int", "(self, input: Tuple[int]) -> None", None),
        ("x: int", "(self, input: Tuple[int]) -> int", None),
        ("x: int, y: str", "(self, input: Tuple[int, str]) -> Tuple[int, str]", None),
        ("", "(self, input: Tuple[()]) -> Tuple[()]", None),
        ("x: int", "(self) -> None", "must take exactly"),
        ("x: int", "(self, input: int) -> None", "its input must be"),
        ("x: int", "(self, input: Tuple[Optional[int]]) -> None", "its input must be"),
        ("x: int, y: int", "(self, input: Tuple[int, int]) -> int", "must return"),
        ("x: Tuple[int]", "(self, input: Tuple[Tuple[int]]) -> Tuple[int]", "must return"),
    ],
)
def test_a_pre_hook_is_checked_against_forward(arguments, hook, refusal):
    made = module(f"forward(self, {arguments}) -> Tensor")
    if refusal:
        with pytest.raises(tp.ClassError, match=refusal):
            made.add_forward_pre_hook(f"before{hook}")
    else:
        made.add_forward_pre_hook(f"before{hook}")
    assert (made.find_forward_pre_hook("before") is None) == bool(refusal)


def test_a_hook_takes_what_the_one_before_it_returns():
    assert not succeeds(module().add_forward_hook, "h(self, input: Tuple[()], output: int) -> int")
    made = module("forward(self, x: int) -> Tensor")
    made.add_forward_hook("first(self, input: Tuple[int], output: Tensor) -> None")
    with pytest.raises(tp.ClassError, match="its output must be NoneType, which first returns"):
        made.add_forward_hook("second(self, input: Tuple[int], output: Tensor) -> str")
    made.add_forward_hook("second(self, input: Tuple[int], output: None) -> str")
    assert [hook.name for hook in made.forward_hooks] == ["first", "second"]
    assert not succeeds(made.remove_method, "forward")


def link():
    made = tp.ClassType("Link")
    made.add_attribute("next", "Any")
    return made


def test_an_object_cannot_contain_itself():
    first = tp.Object(link())
    second = tp.Object(first.type, {"next": [{"key": first}]})
    with pytest.raises(tp.ClassError, match="cannot contain itself"):
        first["next"] = second
    with pytest.raises(tp.ClassError, match="cannot hold an object"):
        first.type.add_constant("sample", (first,))


def test_a_long_chain_of_objects_is_built_copied_and_freed():
    chain = link()
    head = tp.Object(chain, {"next": 7})
    for _ in range(50_000):
        head = tp.Object(chain, {"next": (head,)})
    assert head.copy()["next.0." * 50_000 + "next"] == 7


@pytest.mark.parametrize(("value", "error"), [({1}, tp.ClassError), (2**64, tp.SizeOverflowError)])
def test_a_value_that_no_slot_can_hold(value, error):
    with pytest.raises(error):
        tp.Object(link(), {"next": value})


def test_a_list_that_contains_itself():
    loop = []
    loop.append(loop)
    with pytest.raises(tp.LimitError):
        tp.Object(link(), {"next": loop})


def test_a_path_refuses_an_equal_class_with_other_slots():
    inner = tp.ClassType("Inner")
    for name in "ab":
        inner.add_attribute(name, "int")
    shifted = inner.copy()
    shifted.remove_attribute("a")
    outer = tp.Object(link(), {"next": tp.Object(inner, {"a": 1, "b": 2})})
    path = outer.resolve("next.a")
    outer["next"] = tp.Object(shifted, {"b": 2})
    with pytest.raises(tp.ClassError, match="another layout"):
        outer[path]


def test_an_array_is_stored_as_a_read_only_copy():
    array = np.arange(6, dtype=">i2").reshape(2, 3).T
    made = tp.Object(link(), {"next": array})
    array[0, 0] = 9
    assert made["next"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert not made["next"].flags.writeable
