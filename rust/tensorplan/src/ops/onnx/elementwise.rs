//! Operators that work element by element, with broadcasting, and what they make of known elements.

use smallvec::SmallVec;

use super::contents::{Array, before_rounding, fill, room, stored_as, tabulate};
use super::support::{agree, at_least, axis, give, inputs_from, of_rank, same_shape};
use crate::error::err;
use crate::ir::{DType, Dims, show_dims};
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::{Expr, Func};

/// Elements are not followed through a Max, Min or Sum of more inputs, which would all be read at once.
const MOST_OPERANDS: usize = 64;

/// The result has the shape that all inputs broadcast to.
pub(super) fn broadcast(cx: &mut Context) -> Outcome {
    broadcast_with(cx, 1..cx.positional().count())
}

/// The result has the shape that the first input and these others broadcast to.
pub(super) fn broadcast_with(cx: &mut Context, others: impl IntoIterator<Item = usize>) -> Outcome {
    let mut dims = cx.shape(0)?;
    for input in others {
        dims = shared::broadcast(cx, &dims, cx.fact(input)?.shape().ok_or(Stop::Unknown)?)?;
    }
    give(cx, 0, dims)
}

/// The specification stretches the slope to the input. ONNX Runtime also stretches the input to the slope.
pub(super) fn prelu(cx: &mut Context) -> Outcome {
    if cx.op().version < 7 {
        return same_shape(cx);
    }
    let (input, slope) = (cx.shape(0)?, cx.shape(1)?);
    // Converters write a slope for each channel without lining it up, which some runtimes accept.
    let dims = shared::broadcast(cx, &input, &slope).unwrap_or_else(|_| input.clone());
    let stretched = |(from, to): (&Expr, &Expr)| *from == 1 && to.range().min > 1;
    if input.iter().rev().chain(std::iter::repeat(&Expr::ONE)).zip(dims.iter().rev()).any(stretched) {
        let (specified, runtime) = (show_dims(&input), show_dims(&dims));
        cx.warn(format!(
            "PRelu has shape {specified} by the ONNX specification and {runtime} in ONNX Runtime; the larger is used"
        ));
    }
    give(cx, 0, dims)
}

/// Fills the result with `operation` of the elements of the first `arity` inputs, if all are known.
fn compute(cx: &mut Context, arity: usize, operation: impl Fn(&mut Context, &[Expr]) -> Expr) -> Outcome {
    let facts = (0..arity).map(|input| cx.fact(input)).collect::<Outcome<SmallVec<[_; 3]>>>()?;
    let sizes = room(cx, 0)?;
    let dtype = cx.results.first().and_then(|result| result.dtype).ok_or(Stop::Unknown)?;
    if arity > MOST_OPERANDS || facts.iter().any(|fact| fact.contents.is_none()) {
        return Ok(());
    }
    let arrays = facts.iter().map(|fact| Array::of(fact)).collect::<Outcome<SmallVec<[_; 3]>>>()?;
    let elements = tabulate(&sizes, |index| {
        let operands: SmallVec<[Expr; 3]> = arrays.iter().map(|array| array.broadcast_to(index)).collect();
        // Expressions are ordered, and NaN is not.
        if operands.iter().any(|operand| operand.as_f64().is_some_and(f64::is_nan)) {
            return Expr::UNKNOWN;
        }
        let exact = operation(cx, &operands);
        stored_as(cx, exact, dtype)
    });
    fill(cx, 0, elements)
}

pub(super) fn unary(cx: &mut Context, operation: fn(&Expr) -> Expr) -> Outcome {
    same_shape(cx)?;
    compute(cx, 1, |_, x| operation(&x[0]))
}

/// Floor and Ceil.
pub(super) fn rounding(cx: &mut Context, operation: fn(&Expr) -> Expr) -> Outcome {
    same_shape(cx)?;
    compute(cx, 1, |cx, x| operation(&before_rounding(cx, &x[0])))
}

pub(super) fn cast(cx: &mut Context) -> Outcome {
    same_shape(cx)?;
    let from = cx.fact(0)?;
    match cx.results.first_mut() {
        Some(result) if result.dtype == from.dtype => result.contents.clone_from(&from.contents),
        _ => compute(cx, 1, |_, x| x[0].clone())?,
    }
    Ok(())
}

/// Operands that share a dtype lend it to the result, whichever of them is known.
fn common_dtype(cx: &mut Context, first: usize) -> Outcome {
    if cx.results.first().is_some_and(|result| result.dtype.is_none()) {
        cx.results[0].dtype = inputs_from(cx, first)?.iter().find_map(|fact| fact.dtype);
    }
    Ok(())
}

pub(super) fn binary(cx: &mut Context, operation: impl Fn(&Expr, &Expr) -> Expr) -> Outcome {
    common_dtype(cx, 0)?;
    broadcast(cx)?;
    compute(cx, 2, |_, x| operation(&x[0], &x[1]))
}

/// Any number of inputs, combined from the left.
pub(super) fn variadic(cx: &mut Context, operation: fn(&Expr, &Expr) -> Expr) -> Outcome {
    common_dtype(cx, 0)?;
    broadcast(cx)?;
    let dtype = cx.dtype(0).ok_or(Stop::Unknown)?;
    compute(cx, cx.positional().count(), |cx, operands| {
        operands.iter().cloned().reduce(|a, b| stored_as(cx, operation(&a, &b), dtype)).unwrap_or_default()
    })
}

pub(super) fn bitwise(cx: &mut Context, func: Func) -> Outcome {
    binary(cx, |a, b| Expr::call(func, &[a.clone(), b.clone()]))
}

fn is_integer(cx: &Context, input: usize) -> bool {
    cx.dtype(input).is_some_and(DType::is_integer)
}

pub(super) fn div(cx: &mut Context) -> Outcome {
    let whole = is_integer(cx, 0) || is_integer(cx, 1);
    let dividend = cx.dtype(0).filter(|_| whole).and_then(|_| cx.fact(0).ok()).map(|fact| fact.item());
    let not_negative = dividend.is_some_and(|dividend| dividend.term().is_some() && cx.proves(&dividend.ge(0)));
    binary(cx, |a, b| match b.as_int() {
        _ if !whole => a.true_div(b),
        Some(1..) if not_negative => a.floor_div(b),
        // The places of a window, as exporters count them: below zero by too little to reach -1.
        Some(by @ 1..) if (1 - by..0).contains(&a.range().min) => a.floor_div(by).max(0),
        _ => a.trunc_div(b),
    })
}

pub(super) fn modulo(cx: &mut Context) -> Outcome {
    let as_in_c = cx.flag("fmod")?;
    binary(cx, |a, b| match as_in_c {
        true => a.ge(0).select(a.modulo(b.abs()), -(-a).modulo(b.abs())),
        false => a.modulo(b),
    })
}

pub(super) fn pow(cx: &mut Context) -> Outcome {
    broadcast(cx)?;
    // Other powers round differently from one maths library to the next.
    let exact = |base: &Expr, power: &Expr| {
        (!base.is_float() && !power.is_float() && power.range().min >= 0)
            || [0.5, 1.0, 2.0].map(Some).contains(&power.as_f64())
    };
    compute(cx, 2, |_, x| if exact(&x[0], &x[1]) { x[0].pow(&x[1]) } else { Expr::UNKNOWN })
}

pub(super) fn bit_shift(cx: &mut Context) -> Outcome {
    let (left, bits) = (cx.text("direction") == Some("LEFT"), cx.dtype(0).map_or(0, |dtype| dtype.bits().min(63)));
    binary(cx, |value, by| match by.as_int().filter(|by| (0..bits.into()).contains(by)) {
        Some(by) if left => value * (1 << by),
        Some(by) => value.floor_div(1 << by),
        None => Expr::UNKNOWN,
    })
}

pub(super) fn select(cx: &mut Context) -> Outcome {
    common_dtype(cx, 1)?;
    broadcast(cx)?;
    let (condition, then, otherwise) = (cx.fact(0)?, cx.fact(1)?, cx.fact(2)?);
    let (sizes, condition) = (room(cx, 0)?, Array::of(&condition)?);
    let (then, otherwise) = (Array::or_blank(cx, &then)?, Array::or_blank(cx, &otherwise)?);
    let choose = |at: &[usize]| condition.broadcast_to(at).select(then.broadcast_to(at), otherwise.broadcast_to(at));
    fill(cx, 0, tabulate(&sizes, choose))
}

pub(super) fn clip(cx: &mut Context) -> Outcome {
    same_shape(cx)?;
    let end = |attribute: &str, input: usize| match cx.has(attribute) {
        true => cx.expr(attribute).map(Some),
        false => cx.has(input).then(|| cx.expr(input)).transpose(),
    };
    let (least, most) = (end("min", 1)?, end("max", 2)?);
    compute(cx, 1, |_, x| most.iter().fold(least.iter().fold(x[0].clone(), |x, end| x.max(end)), |x, end| x.min(end)))
}

/// Two inputs of one shape, without broadcasting.
pub(super) fn gated(cx: &mut Context) -> Outcome {
    let gate = cx.shape(0)?;
    let linear = of_rank(cx, 1, gate.len())?;
    let dims = gate.iter().zip(&linear).map(|(a, b)| agree(cx, (0, a), (1, b))).collect::<Outcome<Dims>>()?;
    give(cx, 0, dims)
}

pub(super) fn dropout(cx: &mut Context) -> Outcome {
    cx.effects.random = cx.has(2) && cx.expr(2)? != 0;
    let (old, dtype) = (cx.op().version < 10, cx.dtype(0));
    if let Some(mask) = cx.results.get_mut(1).filter(|_| old) {
        mask.dtype = dtype;
    }
    same_shape(cx)?;
    give(cx, 1, cx.shape(0)?)
}

pub(super) fn batch_normalization(cx: &mut Context) -> Outcome {
    cx.effects.elementwise = cx.node.results().count() == 1 && !cx.flag("training_mode")?;
    let mean = cx.fact(3)?;
    for statistic in cx.results.iter_mut().skip(1) {
        statistic.shape.clone_from(&mean.shape);
    }
    let mut dims = at_least(cx, 0, 1)?;
    if let (Some(channels), Some([given])) = (dims.get_mut(1), mean.shape()) {
        *channels = agree(cx, (0, channels), (3, given))?;
    }
    give(cx, 0, dims)
}

/// The statistics keep the dims before `axis`, and have 1 for the rest.
pub(super) fn layer_normalization(cx: &mut Context) -> Outcome {
    let dims = cx.shape(0)?;
    let first = axis(cx, -1, dims.len())?;
    if let Some(scale) = cx.fact(1)?.shape() {
        shared::broadcast(cx, &dims, scale)?;
    }
    for statistic in 1..cx.results.len() {
        let kept = dims.iter().enumerate().map(|(axis, dim)| if axis < first { dim.clone() } else { Expr::ONE });
        give(cx, statistic, kept)?;
    }
    give(cx, 0, dims)
}

pub(super) fn bit_cast(cx: &mut Context) -> Outcome {
    match (cx.dtype(0), cx.results.first().and_then(|result| result.dtype)) {
        (Some(from), Some(to)) if from.bits() != to.bits() => {
            Err(err!(Shape, "{from} and {to} differ in width").into())
        }
        _ => same_shape(cx),
    }
}
