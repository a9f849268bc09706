use super::fuzz::{Files, TENSOR};
use super::machine::Item;
use super::*;
use crate::ErrorKind::{self, Format, Limit, Unsupported};

fn read(pieces: &[&[u8]]) -> Result<(Weights, Vec<String>)> {
    let limits = Limits { pickle_size: 1_000_000, ..Limits::default() };
    read_tensors(&Files(&[("data.pkl", &pieces.concat()), ("data/0", &[0; 16])]), "", &limits)
}

#[track_caller]
fn check_names(pieces: &[&[u8]], expected: &[&str]) {
    assert_eq!(read(pieces).unwrap().0.iter().map(|weight| weight.0).collect::<Vec<_>>(), expected);
}

/// `TENSOR` with one piece replaced, as a whole pickle.
fn tensor_with(old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = TENSOR.windows(old.len()).position(|window| window == old).unwrap();
    [&TENSOR[..at], new, &TENSOR[at + old.len()..], b"."].concat()
}

macro_rules! refusals {
    ($($name:ident: [$($piece:expr),*] => $kind:expr, $message:literal;)*) => {$(
        #[test]
        fn $name() {
            let (error, kind): (_, ErrorKind) = (read(&[$(&$piece[..]),*]).unwrap_err(), $kind);
            assert!(error.kind() == kind && error.to_string().contains($message), "{error:?}");
        }
    )*};
}

refusals! {
    no_bytes: [] => Format, "cut short";
    no_stop: [b"\x80\x02N"] => Format, "cut short";
    a_string_that_claims_four_gigabytes: [b"X\xff\xff\xff\xffab."] => Format, "4294967295 bytes are needed";
    bytes_that_claim_all_memory: [b"\x8e\xff\xff\xff\xff\xff\xff\xff\xff."] => Format, "cut short";
    a_global_without_its_line_end: [b"cos\nsystem"] => Format, "cut short";
    a_future_protocol: [b"\x80\x06N."] => Unsupported, "protocol 6";
    an_unknown_opcode: [b"\xff"] => Format, "pickle byte 0: 0xff is not";
    an_extension_code: [b"\x82\x01."] => Unsupported, "0x82";
    an_empty_stack: [b"."] => Format, "more than is on the stack";
    a_pop_below_a_mark: [b"N(\x85."] => Format, "more than is on the stack";
    a_tuple_without_a_mark: [b"Nt."] => Format, "MARK";
    a_memo_entry_that_was_never_set: [b"h\x07."] => Format, "memo entry 7";
    a_key_without_a_value: [b"}(Nu."] => Format, "key without a value";
    an_append_to_an_int: [b"K\x01Na."] => Format, "not a list";
    an_item_set_in_a_list: [b"]NNs."] => Format, "not a dict";
    state_for_a_list: [b"]Nb."] => Format, "not an object";
    deep_nesting: [b"N", b"\x85".repeat(500_000), b"."] => Limit, "nesting_depth";
    deep_nesting_of_calls: [b"N".repeat(200_000), b"R".repeat(199_999), b"."] => Limit, "nesting_depth";
    exponential_expansion: [b"N", b"2\x86".repeat(60), b"."] => Limit, "pickle_size";
    endless_marks: [b"(".repeat(1_000_001)] => Limit, "pickle_size";
    a_missing_storage: [tensor_with(b"U\x010", b"U\x011")] => Format, "data/1";
    a_storage_shorter_than_claimed: [tensor_with(b"K\x04", b"K\x05")] => Format, "should have 20 bytes, but has 16";
    a_view_past_its_storage: [tensor_with(b"QK\x01", b"QK\x03")] => Format, "needs 20 bytes";
    a_negative_offset: [tensor_with(b"QK\x01", b"QJ\xff\xff\xff\xff")] => Format, "impossible";
    a_shape_that_is_not_numbers: [tensor_with(b"K\x02", b"N")] => Format, "no valid shape";
    a_tensor_without_arguments: [b"ctorch._utils\n_rebuild_parameter\n)R."] => Format, "too few arguments";
    a_parameter_that_wraps_itself: [b"ctorch._utils\n_rebuild_parameter\n]q\x00Rq\x01h\x00h\x01a0."] => Format, "wrapped";
    two_tensors_with_one_name:
        [b"}(K\x01", TENSOR, b"U\x011", tensor_with(b"QK\x01", b"QK\x00").split_last().unwrap().1, b"u."] => Format, "both";
}

#[test]
fn containers_give_dotted_names() {
    check_names(&[b"}(U\x01a](N", TENSOR, b"eK\x07", TENSOR, b"N", TENSOR, b"u."], &["a.1", "7", "#2"]);
    check_names(&[TENSOR, b"."], &["tensor"]);
}

#[test]
fn a_way_back_to_a_parent_is_not_taken() {
    check_names(&[b"]q\x00(h\x00", TENSOR, b"e."], &["1"]);
}

#[test]
fn one_key_is_one_storage() {
    let (weights, _) = read(&[TENSOR, TENSOR, b"\x86."]).unwrap();
    assert!(weights.get("0").unwrap().tensor.shares_storage(&weights.get("1").unwrap().tensor));
}

#[test]
fn a_tensor_of_an_unknown_dtype_is_left_out_with_a_warning() {
    let (weights, warnings) = read(&[&tensor_with(b"Float", b"Bits8")]).unwrap();
    assert!(weights.is_empty() && warnings[0].contains("bits8"), "{warnings:?}");
}

#[test]
fn integers_of_every_length() {
    let int = |bytes: &[u8]| {
        let data = [&[0x8a, bytes.len() as u8], bytes, b"."].concat().into();
        let pickle = Pickle::read(&data, &Limits::default()).unwrap();
        assert!(matches!(pickle.get(pickle.root), Item::Int(_) | Item::HugeInt));
        pickle.int(pickle.root)
    };
    assert_eq!([int(&[]), int(&[0xff]), int(&[0xff, 0])], [Some(0), Some(-1), Some(255)]);
    for number in [i64::MIN, i64::MAX] {
        assert_eq!(int(&i128::from(number).to_le_bytes()), Some(number));
        assert_eq!(int(&(i128::from(number) + i128::from(number.signum())).to_le_bytes()), None);
    }
}
