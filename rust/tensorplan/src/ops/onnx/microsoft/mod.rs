//! ONNX Runtime's own operators, the domain `com.microsoft`. Its kernels are their specification: a rule gives what the
//! kernel gives, or nothing.

mod attention;
mod layers;
mod products;
mod windows;

use super::row::{self, Row, Type};
use super::support::{give, positive};
use crate::error::err;
use crate::ir::{Dims, OpName};
use crate::ops::{Context, Operator, Outcome};
use crate::sym::Expr;

const DOMAIN: &str = "com.microsoft";
const TABLES: [&[Row]; 4] = [attention::ROWS, layers::ROWS, products::ROWS, windows::ROWS];
const SAME: &[Type] = &[Type::Like(0)];

pub(super) fn lookup(op: &OpName) -> Option<Operator> {
    match &*op.domain {
        "" => row::find(layers::IN_STANDARD_DOMAIN, &op.name),
        DOMAIN => TABLES.iter().find_map(|rows| row::find(rows, &op.name)),
        _ => None,
    }
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    let own = TABLES.into_iter().flat_map(row::names).map(|name| format!("{DOMAIN}.{name}"));
    row::names(layers::IN_STANDARD_DOMAIN).map(String::from).chain(own).map(|name| (name, true)).collect()
}

/// Sets the shape of a result, if the node has it.
fn shaped<D: Into<Expr>>(cx: &mut Context, result: usize, dims: impl IntoIterator<Item = D>) -> Outcome {
    let dims: Dims = dims.into_iter().map(Into::into).collect();
    if cx.node.outputs().get(result).is_some_and(Option::is_some) {
        super::support::check_sizes(cx, &dims)?;
    }
    give(cx, result, dims)
}

/// A result of the shape of that input, if that is known.
fn mirror(cx: &mut Context, result: usize, input: usize) -> Outcome {
    cx.fact(input)?.shape.clone().map_or(Ok(()), |dims| give(cx, result, dims))
}

/// An attribute that counts something.
fn count(cx: &Context, attribute: &str) -> Outcome<Expr> {
    positive(cx, attribute, None).map(Expr::int)
}

/// The dims of an input but the last, and that one.
fn split_last(cx: &Context, input: usize) -> Outcome<(Dims, Expr)> {
    let mut shape = cx.shape(input)?;
    let last = shape.pop().ok_or_else(|| err!(Shape, "input {input} must not be a scalar"))?;
    Ok((shape, last))
}

fn agree(cx: &mut Context, what: &str, a: &Expr, b: &Expr) -> Outcome {
    cx.require(a.equals(b), || format!("its inputs disagree on the {what}: {a} and {b}"))
}
