use super::fuzz::{CODE, module, read};
use crate::ErrorKind::{self, Format, Limit};
use crate::class::{TypeKind, Value};
use crate::ir::WeightKind;

#[track_caller]
fn check_refusal(code: &str, data: &[u8], kind: ErrorKind, message: &str) {
    let error = read(code.as_bytes(), data).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(message), "{error:?}");
}

macro_rules! bad_code {
    ($($name:ident: $old:literal => $new:expr, $kind:expr, $message:literal;)*) => {$(
        #[test]
        fn $name() {
            check_refusal(&CODE.replacen($old, &$new.to_string(), 1), &module(b"N"), $kind, $message);
        }
    )*};
}

bad_code! {
    an_unknown_base: "(Module)" => "(Thing)", Format, "has a base";
    a_class_defined_twice: "class P" => "class M", Format, "already has a type __torch__.M";
    an_attribute_declared_twice: "mode :" => "w :", Format, "already has an attribute \"w\"";
    a_parameter_that_is_an_int: "w : Tensor" => "w : int", Format, "must be Tensor";
    a_parameter_that_is_a_buffer_too: "= []" => "= [\"w\"]", Format, "both a parameter and a buffer";
    a_type_that_is_not_closed: "w : Tensor" => "w : List[Tensor", Format, "expected \"]\"";
    a_type_nested_too_deeply: "Optional[" => "List[".repeat(100_000), Limit, "nesting_depth";
    a_literal_nested_too_deeply: "(-1e" => "(".repeat(100_000), Limit, "nesting_depth";
    a_string_that_is_not_closed: "251\"" => "251", Format, "not closed";
    a_constant_that_is_not_there: "c0" => "c1", Format, "no CONSTANTS.c1";
    a_signature_that_is_cut_short: "str]:" => "str]", Format, "cut short";
    a_hook_without_a_definition: "[\"after\"" => "[\"later\"", Format, "later is not defined";
    a_hook_that_disagrees_with_forward: "output: Tensor" => "output: int", Format, "its output must be Tensor";
    an_enum_without_the_saved_value: "A = 1" => "A = 2", Format, "no member of __torch__.E has the value 1";
    an_attribute_that_the_class_lacks: "mode :" => "other :", Format, "no attribute \"mode\"";
    an_attribute_that_the_object_lacks: "  mode" => "  more : int\n  mode", Format, "lacks the attribute \"more\"";
    a_value_of_the_wrong_type: "mode : __torch__.E" => "mode : str", Format, "expected str, got __torch__.E";
    a_root_without_code: "class M" => "class N", Format, "no code for the class __torch__.M";
}

#[test]
fn named_tuples_that_double_at_each_level() {
    let level = |at| format!("class T{at}(NamedTuple):\n  a : __torch__.T{0}\n  b : __torch__.T{0}\n", at + 1);
    check_refusal(
        &(0..100).map(level).chain([CODE.into()]).collect::<String>(),
        &module(b"N"),
        Limit,
        "past the limit",
    );
}

#[test]
fn a_module_that_contains_itself() {
    let data = b"c__torch__\nM\n)\x81q\x00}U\x010h\x00sb";
    check_refusal(CODE, data, Format, "contains itself");
}

#[test]
fn a_root_that_is_not_a_module() {
    check_refusal(CODE, b"K\x01", Format, "does not hold a module");
}

#[test]
fn a_named_tuple_that_mentions_itself_is_opaque_there() {
    let code = format!("{CODE}class R(NamedTuple):\n  next : __torch__.R\n");
    let (_, root) = read(code.as_bytes(), &module(b"N")).unwrap();
    assert_eq!(root.class().unit().find_type("__torch__.R").unwrap().arguments()[0].kind(), TypeKind::Opaque);
}

#[test]
fn an_unknown_global_is_an_opaque_value() {
    let (_, root) = read(CODE.as_bytes(), &module(b"cos\nsystem\nU\x04true\x85R")).unwrap();
    assert_eq!(root.get("0"), Ok(Value::Opaque("os.system".into())));
}

#[test]
fn names_are_used_before_their_definitions() {
    let (loaded, root) = read(CODE.as_bytes(), &module(&module(b"N"))).unwrap();
    let class = root.class();
    let unit = root.class().unit();
    assert_eq!(loaded.weights.get("0.w").unwrap().kind, WeightKind::Parameter);
    assert_eq!(root.lookup("0.mode").unwrap().to_string(), "__torch__.E.A");
    assert_eq!(class.find_constant("k").unwrap().to_string(), "(-1e-5, \"a\\né\")");
    assert_eq!(class.methods()[0].to_string(), "forward(x: __torch__.P, n: List[int] = [1, 2]) -> Tensor");
    assert_eq!(unit.find_type("__torch__.P").unwrap().arguments()[0].arguments()[1].kind(), TypeKind::Enum);
    assert_eq!(unit.functions()[0].to_string(), "__torch__.f(z: complex = complex(1.0, -2.0)) -> Union[int, str]");
}
