//! Matrix products and recurrent layers.

use super::support::{agree, at_least, check_sizes, dims, give, inputs_from, of_rank};
use crate::error::{ErrorKind, err};
use crate::ir::show_dims;
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

/// The product of the first input and the input at `right`.
pub(super) fn matmul(cx: &mut Context, right: usize) -> Outcome {
    let (a, b) = (cx.fact(0)?, cx.fact(right)?);
    let dims = shared::matmul(cx, a.shape().ok_or(Stop::Unknown)?, b.shape().ok_or(Stop::Unknown)?)?;
    give(cx, 0, dims)
}

/// Two dims, swapped if the attribute says so.
pub(super) fn transposed(cx: &Context, attribute: &str, [a, b]: [Expr; 2]) -> Outcome<[Expr; 2]> {
    Ok(if cx.flag(attribute)? { [b, a] } else { [a, b] })
}

/// Since opset 29 the left operand may have any rank.
pub(super) fn gemm(cx: &mut Context) -> Outcome {
    let [right, columns] = transposed(cx, "transB", dims(cx, 1)?)?;
    let mut dims = if cx.op().version < 29 { of_rank(cx, 0, 2)? } else { at_least(cx, 0, 1)? };
    let last = dims.len() - 1;
    if cx.flag("transA")? {
        dims.swap(last.saturating_sub(1), last);
    }
    agree(cx, (0, &std::mem::replace(&mut dims[last], columns)), (1, &right))?;
    give(cx, 0, dims.clone())?;
    if cx.has(2) {
        shared::broadcast(cx, &dims, &cx.shape(2)?)?;
    }
    Ok(())
}

pub(super) fn grouped_matmul(cx: &mut Context) -> Outcome {
    let ([rows, left], [_, a, b], [tokens, selections]) = (dims(cx, 0)?, dims(cx, 1)?, dims(cx, 2)?);
    let [right, columns] = transposed(cx, "transB", [a, b])?;
    agree(cx, (0, &left), (1, &right))?;
    let rows = agree(cx, (0, &rows), (2, &tokens))?;
    give(cx, 0, [rows, selections, columns])
}

pub(super) fn einsum(cx: &mut Context) -> Outcome {
    let equation = cx.text("equation").ok_or_else(|| err!(Graph, "the equation is missing"))?;
    let (shape, _) = shared::einsum(cx, equation, &inputs_from(cx, 0)?, ErrorKind::Graph)?;
    give(cx, 0, shape)
}

/// RNN, GRU and LSTM: every step's output, then the last states.
pub(super) fn recurrent(cx: &mut Context) -> Outcome {
    let ([_, _, features], [_, _, inputs], [_, _, hidden]) = (dims(cx, 0)?, dims(cx, 1)?, dims(cx, 2)?);
    agree(cx, (0, &features), (1, &inputs))?;
    recurrent_results(cx, hidden)
}

/// The results of a recurrent layer whose weights have `hidden` units.
pub(super) fn recurrent_results(cx: &mut Context, hidden: Expr) -> Outcome {
    let [first, second, _] = dims(cx, 0)?;
    let hidden = if cx.has("hidden_size") { cx.expr("hidden_size")? } else { hidden };
    check_sizes(cx, std::slice::from_ref(&hidden))?;
    let directions = Expr::int(if cx.text("direction") == Some("bidirectional") { 2 } else { 1 });
    let (steps, state) = match cx.flag("layout")? {
        true => ([&first, &second, &directions, &hidden], [&first, &directions, &hidden]),
        false => ([&first, &directions, &second, &hidden], [&directions, &second, &hidden]),
    };
    give(cx, 1, state.map(Expr::clone))?;
    give(cx, 2, state.map(Expr::clone))?;
    give(cx, 0, steps.map(Expr::clone))
}

/// The determinants of a batch of matrices.
pub(super) fn det(cx: &mut Context) -> Outcome {
    let dims = at_least(cx, 0, 2)?;
    let (batch, matrix) = dims.split_at(dims.len() - 2);
    cx.require(matrix[0].equals(&matrix[1]), || format!("shape {} is not square", show_dims(&dims)))?;
    give(cx, 0, batch.iter().cloned())
}

#[test]
fn an_equation_whose_result_has_a_letter_twice_is_refused() {
    crate::shapes::testing::check_fault("x: float32[2, 3]; y = Einsum(x, equation='ij->iij')", "has a letter twice");
}
