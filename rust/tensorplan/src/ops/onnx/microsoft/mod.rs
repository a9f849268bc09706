//! ONNX Runtime's own operators, the domain `com.microsoft`. Its kernels are their specification: a rule gives what the
//! kernel gives, or nothing.

mod attention;
mod layers;
mod products;
mod windows;

use crate::error::err;
use crate::ir::{DType, Dims, Fact, OpName, show_dims};
use crate::ops::{Context, Operator, Outcome, Rule};
use crate::sym::Expr;

const DOMAIN: &str = "com.microsoft";

/// Operators that ONNX Runtime puts in the standard's domain, though the standard does not have them.
const SQUATTERS: [&str; 1] = ["SimplifiedLayerNormalization"];

/// Names, separated by spaces, and the rule that they share.
type Row = (&'static str, fn(&mut Context) -> Outcome);

fn rows() -> impl Iterator<Item = (&'static str, fn(&mut Context) -> Outcome)> {
    let rows = [attention::ROWS, layers::ROWS, products::ROWS, windows::ROWS].into_iter().flatten();
    rows.flat_map(|&(names, rule)| names.split_whitespace().map(move |name| (name, rule)))
}

fn domain_of(name: &str) -> &'static str {
    if SQUATTERS.contains(&name) { "" } else { DOMAIN }
}

pub(super) fn lookup(op: &OpName) -> Option<Operator> {
    if *op.domain != *domain_of(&op.name) {
        return None;
    }
    let (name, rule) = rows().find(|(name, _)| **name == *op.name)?;
    Some(Operator { elementwise: name == "Gelu", ..Operator::pure(Some(Rule::Table(rule))) })
}

pub(super) fn catalogue() -> Vec<(String, bool)> {
    rows().map(|(name, _)| (OpName::new(domain_of(name), name, 1).to_string(), true)).collect()
}

/// Gives every result this dtype, which stands even if the rule finds no shape.
fn typed(cx: &mut Context, dtype: Option<DType>) {
    cx.results.fill(Fact::unranked(dtype));
}

/// Gives every result the dtype of that input.
fn typed_as(cx: &mut Context, input: usize) {
    typed(cx, cx.dtype(input));
}

fn retype(cx: &mut Context, result: usize, dtype: Option<DType>) {
    cx.set(result, Fact::unranked(dtype));
}

/// Gives a result that has its dtype a shape.
fn shaped<D: Into<Expr>>(cx: &mut Context, result: usize, dims: impl IntoIterator<Item = D>) -> Outcome {
    let dims: Dims = dims.into_iter().map(Into::into).collect();
    for dim in dims.iter().filter(|_| cx.node.outputs().get(result).is_some_and(Option::is_some)) {
        cx.require(dim.ge(0), || format!("result {result} would have the shape {}", show_dims(&dims)))?;
    }
    let dtype = cx.results.get(result).and_then(Fact::dtype);
    cx.set(result, Fact::tensor(dtype, dims));
    Ok(())
}

/// A result of the dtype and shape of that input.
fn mirror(cx: &mut Context, result: usize, input: usize) -> Outcome {
    let fact = cx.fact(input)?;
    cx.set(result, Fact { shape: fact.shape.clone(), ..Fact::unranked(fact.dtype) });
    Ok(())
}

/// The dims of an input that must have `N`.
fn dims<const N: usize>(cx: &Context, input: usize) -> Outcome<[Expr; N]> {
    let fact = cx.fact(input)?;
    let Some(shape) = fact.shape() else { return Ok([Expr::UNKNOWN; N]) };
    let wrong = |_| err!(Shape, "input {input} has shape {}, but must have {N} dims", show_dims(shape));
    Ok(<&[Expr; N]>::try_from(shape).map_err(wrong)?.clone())
}

/// The dims of an input but the last, and that one.
fn split_last(cx: &Context, input: usize) -> Outcome<(Dims, Expr)> {
    let mut shape = cx.shape(input)?;
    let last = shape.pop().ok_or_else(|| err!(Shape, "input {input} must not be a scalar"))?;
    Ok((shape, last))
}

/// An attribute that counts something.
fn positive(cx: &Context, name: &str) -> Outcome<Expr> {
    let count = cx.int(name)?;
    if count > 0 { Ok(count.into()) } else { Err(err!(Shape, "{name} is {count}, but must be positive").into()) }
}

/// `whole` divided into that many equal parts.
fn share(cx: &mut Context, whole: &Expr, parts: &Expr) -> Outcome<Expr> {
    cx.require(whole.modulo(parts).equals(0), || format!("a size of {whole} does not divide into {parts} parts"))?;
    Ok(whole.floor_div(parts))
}

fn agree(cx: &mut Context, what: &str, a: &Expr, b: &Expr) -> Outcome {
    cx.require(a.equals(b), || format!("its inputs disagree on the {what}: {a} and {b}"))
}
