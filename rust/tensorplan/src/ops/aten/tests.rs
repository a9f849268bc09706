//! The tables against the schemas, and rules on symbolic sizes and on nonsense. The Python tests compare with PyTorch.

use std::collections::BTreeSet;

use super::*;
use crate::ops::Alias;
use crate::shapes::testing::{analysis, check_fault, check_shapes};

#[test]
fn every_rule_is_for_an_operator_that_exists_and_has_no_other() {
    let aten = [
        arrange::NAMES,
        convert::NAMES,
        factory::NAMES,
        index::NAMES,
        linalg::NAMES,
        matrix::NAMES,
        norm::NAMES,
        pointwise::NAMES,
        reduce::NAMES,
        reshape::NAMES,
        scalar::NAMES,
        sequence::NAMES,
        view::NAMES,
        window::NAMES,
    ];
    let mut unused: BTreeSet<_> =
        Schema::all().filter_map(|schema| Some(schema.full_name.rsplit_once('.')?.0)).collect();
    for (domain, names) in
        [("aten", &aten.concat()[..]), ("prims", prims::NAMES), ("quantized_decomposed", quantized::NAMES)]
    {
        for name in names {
            assert!(unused.remove(&*format!("{domain}.{name}")), "{domain}.{name}");
        }
    }
}

#[test]
fn all_of_core_aten_has_a_rule() {
    let core: Vec<_> = Schema::all().filter(|schema| schema.has_tag("core")).collect();
    let without: Vec<_> =
        core.iter().filter(|schema| describe(**schema).rule.is_none()).map(|schema| schema.full_name).collect();
    assert!(core.len() > 150 && without.is_empty(), "{without:?}");
}

#[test]
fn sizes_come_out_as_a_person_would_write_them() {
    for (calls, expected) in [
        ("y = aten.cat([x, x], dim=1)", "float32[b, 2*s, 8]"),
        ("y = aten.view(x, [-1, 4])", "float32[2*b*s, 4]"),
        ("y = aten.slice(x, 1, 1)", "float32[b, s - 1, 8]"),
        ("y = aten.slice(x, 1, 0, 4)", "float32[b, min(s, 4), 8]"),
        ("y = aten.slice(x, 1, None, None, 2)", "float32[b, (s + 1)//2, 8]"),
        ("_, y = aten.chunk(x, 2, -1)", "float32[b, s, 4]"),
        ("y = aten.pad(x, [0, 0, 1, 2])", "float32[b, s + 3, 8]"),
        ("y = aten.einsum('...sd->d...', [x])", "float32[8, b]"),
        ("y = aten.sum.dim_IntList(x, [1], True)", "float32[b, 1, 8]"),
        ("n = aten.sym_size(x, 1); m = _operator.mul(n, 3); y = aten.arange(m)", "int64[3*s]"),
        ("t = aten.transpose(x, 1, 2); y = aten.upsample_nearest1d.vec(t, None, [1.5])", "float32[b, 8, (3*s)//2]"),
        ("t = aten.transpose(x, 1, 2); y = aten.max_pool1d(t, [3], [2], [1])", "float32[b, 8, (s + 1)//2]"),
        ("y = aten.fft_rfft(x, None, 1)", "complex64[b, s//2 + 1, 8]"),
    ] {
        check_shapes(&format!("x: float32[b, s, 8]; {calls}"), &format!("y: {expected}"));
    }
}

#[test]
fn python_arithmetic_keeps_its_types() {
    let graph =
        "n: int; h = _operator.truediv(n, 2); i = math.ceil(h); c = _operator.ge(n, 1); m = torch.sym_max(n, 4)";
    check_shapes(graph, "i: int64 = (n + 1)//2; c: bool = 1; m: int64 = max(n, 4)");
}

/// Whose memory the result of the last call is.
fn alias(text: &str) -> &'static str {
    match analysis(text).unwrap().effects.iter().last().unwrap().1.aliases[0] {
        Alias::Fresh => "fresh",
        Alias::View(_) => "view",
        Alias::Sometimes(_) => "sometimes",
        _ => "maybe",
    }
}

#[test]
fn a_view_that_depends_on_symbolic_sizes_is_sometimes_one() {
    for (shape, call, expected) in [
        ("b, s, 8", "contiguous(t)", "sometimes"),
        ("b, s, 8", "flatten(t, 1)", "sometimes"),
        ("b, 4, 8", "flatten(t, 1)", "fresh"),
        ("b, 4, 8", "contiguous(t)", "fresh"),
        ("b, 1, 8", "contiguous(t)", "view"),
        ("b, s, 8", "flatten(x)", "view"),
        ("b, s, 8", "unflatten(t, 1, [2, 4])", "view"),
        ("b, s, 8", "to.dtype(t, float32)", "view"),
        ("b, s, 8", "dropout(t, 0.5, False)", "view"),
        ("b, s, 8", "dropout(t, 0.5, True)", "fresh"),
    ] {
        assert_eq!(
            alias(&format!("x: float32[{shape}]; t = aten.transpose(x, 1, 2); y = aten.{call}")),
            expected,
            "{call}"
        );
    }
    assert_eq!(alias("x: float32[2, 3]; e = aten.fft_fft(x); y = aten.flatten(e)"), "maybe");
}

#[test]
fn shapes_that_cannot_agree_are_named() {
    for (call, message) in [
        ("add(x, w)", "(2, 3) and (4, 5) do not broadcast"),
        ("mm(x, w)", "(2, 3) and (4, 5) do not agree"),
        ("linear(x, w)", "(2, 3) and (4, 5) do not agree"),
        ("cat([x, w])", "(2, 3) and (4, 5) do not agree"),
        ("expand(x, [4, 5])", "(2, 3) cannot be expanded to (4, 5)"),
        ("view(x, [4, 5])", "(2, 3) cannot be reshaped to (4, 5)"),
        ("copy_(x, w)", "(4, 5) does not broadcast to (2, 3)"),
        ("select(x, 0, 2)", "index 2 is outside axis 0"),
        ("max(x, 1)", "name the overload"),
    ] {
        check_fault(&format!("x: float32[2, 3]; w: float32[4, 5]; y = aten.{call}"), message);
    }
    check_fault("x: float32[2, 3]; t = aten.t(x); y = aten.view(t, [6])", "strides (1, 3) cannot be viewed as (6)");
}

#[test]
fn no_arguments_make_a_rule_panic() {
    const INPUTS: &str = "s: float32[]; v: int64[3]; e: float32[0]; m: bool[n, 3]; t: float32[2, n, 3]; \
        i: float32[2, 3, 3, 3]; h: int8[9223372036854775807]; k: int; u = other.unknown()";
    const TENSORS: &[&str] = &["s", "v", "e", "m", "t", "i", "i", "h", "u", "[t, t]", "[s, m]", "[None, v, m]", "[]"];
    const OTHERS: &[&str] = &[
        "0",
        "1",
        "1",
        "2",
        "-1",
        "-3",
        "k",
        "9223372036854775807",
        "-9223372036854775808",
        "0.5",
        "None",
        "True",
        "[]",
        "[0]",
        "[1]",
        "[1, 1]",
        "[2, -1]",
        "[0, 0]",
        "[k, 3, 1]",
        "[9223372036854775807, 2]",
        "int8",
        "'i...j->...'",
        "channels_last",
        "v",
        "s",
        "i",
    ];
    let mut state = 1_u64;
    let mut pick = |from: &[&'static str]| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        from[(state >> 33) as usize % from.len()]
    };
    let (mut analysed, mut refused, mut panicked) = (0, 0, Vec::new());
    for (name, _) in catalogue().into_iter().filter(|(name, has_rule)| *has_rule && !name.ends_with("out")) {
        let params = lookup(&OpName::from_torch(&name)).unwrap().params;
        for _ in 0..6 {
            let arguments: Vec<_> = (0..params.len().max(2))
                .map(|at| match params.get(at) {
                    Some(param) if param.default != crate::ir::Arg::None && pick(&["given", ""]).is_empty() => {
                        String::new()
                    }
                    Some(param) if at > 0 => format!("{}={}", param.name, pick(OTHERS)),
                    _ => pick(TENSORS).into(),
                })
                .collect();
            let call =
                format!("{INPUTS}; {}{name}({})", pick(&["", "y = ", "y = ", "y, z, w = "]), arguments.join(", "));
            match std::panic::catch_unwind(|| analysis(&call).is_ok()) {
                Ok(true) => analysed += 1,
                Ok(false) => refused += 1,
                Err(_) => panicked.push(call.replace(INPUTS, "")),
            }
        }
    }
    assert!(panicked.is_empty(), "{:#?}", &panicked[..panicked.len().min(10)]);
    assert!(analysed > 500 && refused > 500);
}
