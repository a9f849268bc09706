//! Operators that make a tensor from attributes and a few numbers.

use super::contents::{count, fill, followed, room, stored_as};
use super::support::{check_sizes, dims, give, give_from_data, positive, shaped};
use crate::error::err;
use crate::ir::{Arg, Contents, DType, Fact};
use crate::ops::{Context, Outcome, Stop};
use crate::sym::Expr;

fn of_tensor(cx: &Context, tensor: &std::sync::Arc<crate::ir::Tensor>) -> Fact {
    let mut fact = Fact::tensor(tensor.dtype(), tensor.shape().iter().copied());
    fact.contents = (tensor.numel() <= cx.limits().folded_elements).then(|| Contents::Stored(tensor.clone()));
    fact
}

pub(super) fn constant(cx: &mut Context) -> Outcome {
    if let (Arg::Tensor(tensor), _) | (_, Arg::Tensor(tensor)) = (cx.arg("value"), cx.arg("sparse_value")) {
        cx.set(0, of_tensor(cx, tensor));
        return Ok(());
    }
    let forms = [
        ("value_int", DType::Int64),
        ("value_ints", DType::Int64),
        ("value_float", DType::Float32),
        ("value_floats", DType::Float32),
        ("value_string", DType::String),
        ("value_strings", DType::String),
    ];
    let (name, dtype) = forms.into_iter().find(|form| cx.has(form.0)).ok_or_else(|| err!(Graph, "it has no value"))?;
    let length = if let Arg::List(items) = cx.arg(name) { Some(Expr::count(items.len())) } else { None };
    let fact = Fact::tensor(dtype, length);
    let small = dtype != DType::String && followed(cx, &fact).is_ok();
    cx.set(0, if small { fact.with_contents(cx.exprs(name)?) } else { fact });
    Ok(())
}

pub(super) fn constant_of_shape(cx: &mut Context) -> Outcome {
    let value = match cx.arg("value") {
        Arg::Tensor(tensor) => of_tensor(cx, tensor),
        _ => Fact::scalar(DType::Float32, Expr::ZERO),
    };
    cx.set(0, Fact::unranked(value.dtype));
    let sizes = cx.fact(0)?;
    cx.require(Expr::bool(sizes.rank().is_none_or(|rank| rank <= 1)), || {
        format!("its input {sizes} is no list of sizes")
    })?;
    let dims = cx.exprs(0)?;
    check_sizes(cx, &dims)?;
    give_from_data(cx, dims)?;
    let elements = count(&room(cx, 0)?);
    fill(cx, 0, std::iter::repeat_n(value.item(), elements))
}

/// The result's shape is the attribute `shape`.
pub(super) fn of_stated_shape(cx: &mut Context) -> Outcome {
    shaped(cx, 0, cx.exprs("shape")?)
}

pub(super) fn multinomial(cx: &mut Context) -> Outcome {
    let [batch, _] = dims(cx, 0)?;
    give(cx, 0, [batch, positive(cx, "sample_size", 1)?.into()])
}

pub(super) fn range(cx: &mut Context) -> Outcome {
    let (start, limit) = (cx.expr(0)?, cx.expr(1)?);
    // ONNX Runtime's own Range may leave out its step.
    let delta = if cx.has(2) { cx.expr(2)? } else { Expr::ONE };
    cx.require(delta.differs(0), || "a range has a step of 0".into())?;
    let steps = |distance: &Expr| distance.true_div(&delta).ceil().max(0);
    let distance = &limit - &start;
    let mut length = steps(&distance);
    if cx.dtype(0) == Some(DType::Float32) && distance.is_float() && distance.as_f64().is_some() {
        length = cx.disputed("a range of floats", &steps(&distance.to_f32()), &length);
    }
    give_from_data(cx, [length])?;
    let (elements, dtype) = (count(&room(cx, 0)?), cx.dtype(0).ok_or(Stop::Unknown)?);
    // Runtimes add the step again and again, which gives these elements only if no sum is rounded.
    start.as_dyadic().and(delta.as_dyadic()).ok_or(Stop::Unknown)?;
    let exact: Vec<Expr> = (0..elements).map(|index| &start + &delta * Expr::count(index)).collect();
    if dtype.is_float() && exact.iter().any(|element| stored_as(cx, element.clone(), dtype) != *element) {
        return Ok(());
    }
    fill(cx, 0, exact)
}
