//! ONNX Runtime's own operators, most of them in the domain `com.microsoft`. Its kernels are their specification: a rule
//! gives what the kernel gives, or nothing.

mod attention;
mod generation;
mod layers;
mod nchwc;
mod products;
mod recurrent;
mod tensors;
mod text;
mod windows;

use super::row::{Row, Type};
use super::support::{dims, give, positive, shaped};
use crate::error::err;
use crate::ir::{DType, Dims};
use crate::ops::{Context, Outcome};
use crate::sym::Expr;

const DOMAIN: &str = "com.microsoft";
pub(super) const TABLES: [(&str, &[Row]); 10] = [
    ("", layers::IN_STANDARD_DOMAIN),
    (DOMAIN, attention::ROWS),
    (DOMAIN, generation::ROWS),
    (DOMAIN, layers::ROWS),
    (DOMAIN, products::ROWS),
    (DOMAIN, recurrent::ROWS),
    (DOMAIN, tensors::ROWS),
    (DOMAIN, text::ROWS),
    (DOMAIN, windows::ROWS),
    ("com.microsoft.nchwc", nchwc::ROWS),
];
const SAME: &[Type] = &[Type::Like(0)];
const FLOAT: Type = Type::Is(DType::Float32);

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

/// How many requests are packed into one batch, from the input that has their offsets and the end of the last.
fn packed_requests(cx: &Context, offsets: usize) -> Outcome<Expr> {
    dims(cx, offsets).map(|[offsets]| offsets - 1)
}

/// How many steps of each request's state a kernel also returns, so that a caller can roll back to one.
fn captured_steps(cx: &Context) -> Outcome<Expr> {
    cx.int_or("state_update_capacity", 0).map(Expr::int)
}
