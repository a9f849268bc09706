//! Graphs written as text, for tests.
//!
//! Statements are split at `;`. `x: float32[b, 8]` is an input, `n: int` an integer input, `s = const int64[2] [-1, 4]` a
//! constant, and `y, z = aten.max.dim(x, 1, keepdim=True)` a node. A graph is ONNX if its operators start with a
//! capital, and `Conv@11` picks an opset. The last node's results are the outputs, unless `return y, z` says otherwise.

use std::sync::Arc;

use super::Analysis;
use super::single::analyse_alone;
use crate::ir::*;
use crate::sym::{Expr, Origin, Range, parse};
use crate::{Limits, Result};

/// Splits at commas that are in no brackets.
fn split(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(move |c| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        c == ',' && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}

fn size(text: &str) -> Expr {
    parse(text, &Limits::default(), &mut |name| Ok(Expr::ranged(name, Range::new(1, i64::MAX), Origin::Input))).unwrap()
}

fn fact(text: &str) -> Fact {
    let (dtype, dims) = text.trim().trim_end_matches(']').split_once('[').unwrap();
    Fact::tensor(dtype.parse::<DType>().unwrap(), split(dims).into_iter().map(size))
}

fn arg(text: &str, builder: &GraphBuilder) -> Arg {
    let formats = [MemoryFormat::Contiguous, MemoryFormat::ChannelsLast, MemoryFormat::Preserve];
    match text {
        "None" => Arg::None,
        "True" | "False" => Arg::Bool(text == "True"),
        _ if text.starts_with('[') => {
            Arg::List(split(&text[1..text.len() - 1]).iter().map(|item| arg(item, builder)).collect())
        }
        _ if text.starts_with(['\'', '"']) => Arg::Str(text[1..text.len() - 1].into()),
        _ => (builder.find(text).map(Arg::Value))
            .or(text.parse().ok().map(Arg::Int))
            .or(text.parse().ok().map(Arg::Float))
            .or(text.parse().ok().map(Arg::DType))
            .or(formats.into_iter().find(|format| format.name() == text).map(Arg::MemoryFormat))
            .unwrap_or_else(|| panic!("cannot read the argument {text}")),
    }
}

fn constant(text: &str) -> Tensor {
    let (head, elements) = text.split_once("] ").unwrap();
    let (fact, elements) = (fact(head), split(elements.trim().trim_matches(['[', ']'])));
    let dtype = fact.dtype.unwrap();
    let encode = |element: &str| match dtype {
        DType::Float32 => element.parse::<f32>().unwrap().to_le_bytes().to_vec(),
        DType::Float64 => element.parse::<f64>().unwrap().to_le_bytes().to_vec(),
        _ => size(element).as_int().unwrap().to_le_bytes()[..usize::from(dtype.bits() / 8)].to_vec(),
    };
    let bytes: Vec<u8> = elements.into_iter().flat_map(encode).collect();
    Tensor::dense(dtype, &fact.static_shape().unwrap(), Storage::new(bytes.into(), None)).unwrap()
}

pub(crate) fn graph(text: &str) -> Graph {
    let is_onnx =
        |call: &str| call.split('(').next().unwrap().rsplit('.').next().unwrap().trim().starts_with(char::is_uppercase);
    let onnx = !text.contains("aten.") && text.split(" = ").skip(1).any(is_onnx);
    let mut builder = GraphBuilder::new(if onnx { Dialect::Onnx } else { Dialect::Aten }, &Limits::default());
    let mut outputs = Vec::new();
    for statement in text.split(';').map(str::trim).filter(|statement| !statement.is_empty()) {
        let (names, call) = statement.split_once(" = ").unwrap_or(("", statement));
        if let Some(returned) = statement.strip_prefix("return ") {
            outputs = split(returned).iter().map(|name| arg(name, &builder)).collect();
        } else if let Some(tensor) = call.strip_prefix("const ") {
            let value = builder.define(names).unwrap();
            builder.add_input(Arg::Value(value));
            builder.set_weight(value, Arc::new(constant(tensor)), true).unwrap();
        } else if let Some((name, declared)) = statement.split_once(": ").filter(|_| names.is_empty()) {
            let value = builder.define(name).unwrap();
            let declared = if declared == "int" { Fact::scalar(DType::Int64, size(name)) } else { fact(declared) };
            builder.add_input(Arg::Value(value));
            builder.declare(value, Arc::new(if onnx { declared } else { declared.contiguous() })).unwrap();
        } else {
            let (target, given) = call.strip_suffix(')').unwrap().split_once('(').unwrap();
            let (target, version) = target.split_once('@').unwrap_or((target, "23"));
            let (domain, name) = target.rsplit_once('.').unwrap_or(("", target));
            let op =
                if onnx { OpName::new(domain, name, version.parse().unwrap()) } else { OpName::from_torch(target) };
            let argument = |text: &str| {
                let (name, value) = text.split_once('=').unwrap_or(("", text));
                Argument { name: name.into(), arg: arg(value, &builder), keyword: !name.is_empty() }
            };
            let arguments = split(given).into_iter().map(argument).collect();
            let results: Vec<_> = split(names).iter().map(|name| builder.define(name).unwrap()).collect();
            outputs = results.iter().copied().map(Arg::Value).collect();
            let (op, results) = (builder.operator(op).unwrap(), results.into_iter().map(Some).collect());
            builder
                .add_node(NewNode { op, name: None, arguments, outputs: results, metadata: Metadata::None })
                .unwrap();
        }
    }
    builder.finish(outputs).unwrap()
}

pub(crate) fn analysis(text: &str) -> Result<Analysis> {
    analyse_alone(graph(text))
}

/// `expected` is `y: float32[2*b, 8]`, or several of those split by `;`.
#[track_caller]
pub(crate) fn check_shapes(text: &str, expected: &str) {
    let found = analysis(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    for line in expected.split(';') {
        let (name, wanted) = line.trim().split_once(": ").unwrap();
        assert_eq!(found.facts[found.graph.root().find(name).unwrap()].to_string(), wanted, "{name} in {text}");
    }
}

#[track_caller]
pub(crate) fn check_fault(text: &str, part: &str) {
    let message = analysis(text).map(|_| ()).expect_err(text).to_string();
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}
