//! Matrix products and recurrent layers.

use std::collections::BTreeMap;

use super::support::{agree, at_least, check_sizes, dims, give, inputs_from, of_rank};
use crate::error::{Error, err};
use crate::ir::{Dims, show_dims};
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

/// The product of the first input and the input at `right`.
pub(super) fn matmul(cx: &mut Context, right: usize) -> Outcome {
    let (a, b) = (cx.fact(0)?, cx.fact(right)?);
    let dims = shared::matmul(cx, a.shape().ok_or(Stop::Unknown)?, b.shape().ok_or(Stop::Unknown)?)?;
    give(cx, 0, dims)
}

/// Two dims, swapped if the attribute says so.
fn transposed(cx: &Context, attribute: &str, [a, b]: [Expr; 2]) -> Outcome<[Expr; 2]> {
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

/// The letters of an Einsum term before and after its `...`, and whether it has one.
fn letters(term: &str) -> Result<(&[u8], bool, &[u8]), Error> {
    let (head, tail) = term.split_once("...").unwrap_or((term, ""));
    match head.bytes().chain(tail.bytes()).all(|letter| letter.is_ascii_alphabetic()) {
        true => Ok((head.as_bytes(), head.len() < term.len(), tail.as_bytes())),
        false => Err(err!(Graph, "{term:?} is not a term of an equation")),
    }
}

pub(super) fn einsum(cx: &mut Context) -> Outcome {
    let equation = cx.text("equation").ok_or_else(|| err!(Graph, "the equation is missing"))?.replace(' ', "");
    let (terms, output) = equation.split_once("->").map_or((&*equation, None), |(terms, output)| (terms, Some(output)));
    let inputs = inputs_from(cx, 0)?;
    if terms.split(',').count() != inputs.len() {
        return Err(err!(Graph, "equation {equation:?} does not have {} operands", inputs.len()).into());
    }
    // For each letter its size and how often it occurs.
    let (mut found, mut batch) = (BTreeMap::<u8, (Expr, usize)>::new(), Dims::new());
    for (term, input) in terms.split(',').zip(&inputs) {
        let ((head, dots, tail), dims) = (letters(term)?, input.shape().ok_or(Stop::Unknown)?);
        let spare = dims.len().checked_sub(head.len() + tail.len()).filter(|&spare| dots || spare == 0);
        let end =
            head.len() + spare.ok_or_else(|| err!(Shape, "term {term:?} does not fit shape {}", show_dims(dims)))?;
        batch = shared::broadcast(cx, &batch, &dims[head.len()..end])?;
        for (&letter, dim) in head.iter().zip(dims).chain(tail.iter().zip(&dims[end..])) {
            let (size, uses) = found.entry(letter).or_insert((Expr::ONE, 0));
            let fits = size.equals(dim).or(size.equals(1)).or(dim.equals(1));
            cx.require(fits, || format!("{} is {size}, but {dim} in shape {}", char::from(letter), show_dims(dims)))?;
            (*size, *uses) = (size.broadcast(dim), *uses + 1);
        }
    }
    let Some(output) = output else {
        return give(
            cx,
            0,
            batch.into_iter().chain(found.into_values().filter(|entry| entry.1 == 1).map(|entry| entry.0)),
        );
    };
    let (head, dots, tail) = letters(output)?;
    let sizes = |letters: &[u8]| {
        let sizes: Option<Dims> = letters.iter().map(|letter| Some(found.get(letter)?.0.clone())).collect();
        sizes.ok_or_else(|| err!(Graph, "the result of {equation:?} has a letter that no operand has"))
    };
    give(cx, 0, sizes(head)?.into_iter().chain(batch.into_iter().filter(|_| dots)).chain(sizes(tail)?))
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
