//! Reading arguments as PyTorch does, and making results. Tensor contents never pass from an argument to a result:
//! a later write would make them false.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::{Result, err};
use crate::ir::{Arg, DType, Dims, Fact, MemoryFormat, ValueKind, show_dims};
use crate::ops::{Context, Key, Outcome, Stop, shared};
use crate::sym::Expr;

pub(super) type Facts = SmallVec<[Arc<Fact>; 4]>;

/// Stops a rule because the node cannot run.
macro_rules! fault {
    ($($message:tt)+) => { return Err($crate::error::err!(Shape, $($message)+).into()) };
}
pub(super) use fault;

pub(super) fn dims(fact: &Fact) -> Outcome<&[Expr]> {
    fact.shape().ok_or(Stop::Unknown)
}

pub(super) fn owned(dims: &[Expr]) -> Dims {
    dims.iter().cloned().collect()
}

pub(super) fn joined(first: &[Expr], second: &[Expr]) -> Dims {
    first.iter().chain(second).cloned().collect()
}

pub(super) fn ones(rank: usize) -> Dims {
    smallvec::smallvec![Expr::ONE; rank]
}

/// The dims of a tensor that must have exactly `N`.
pub(super) fn ranked<const N: usize>(fact: &Fact) -> Outcome<&[Expr; N]> {
    let shape = dims(fact)?;
    Ok(shape.try_into().map_err(|_| err!(Shape, "shape {} must have {N} dims", show_dims(shape)))?)
}

/// A shape as its leading dims and its last `count`.
pub(super) fn split_last(shape: &[Expr], count: usize) -> Result<(&[Expr], &[Expr])> {
    let split = shape.len().checked_sub(count).map(|leading| shape.split_at(leading));
    split.ok_or_else(|| err!(Shape, "shape {} must have at least {count} dims", show_dims(shape)))
}

/// An axis argument, which is inside `shape`.
pub(super) fn axis_of(cx: &Context, key: impl Key, shape: &[Expr]) -> Outcome<usize> {
    Ok(shared::axis(cx.int(key)?, shape.len())?)
}

/// An axis argument of an operator that takes a scalar for a tensor of one dim. A scalar gives `None`.
pub(super) fn axis_or_scalar(cx: &Context, key: impl Key, shape: &[Expr]) -> Outcome<Option<usize>> {
    Ok(Some(shared::axis(cx.int(key)?, shape.len().max(1))?).filter(|_| !shape.is_empty()))
}

pub(super) fn not_negative(cx: &mut Context, shape: &[Expr]) -> Outcome {
    for dim in shape.iter().filter(|dim| dim.range().min < 0) {
        cx.require(dim.ge(0), || format!("shape {} has a negative size", show_dims(shape)))?;
    }
    Ok(())
}

/// A list with an entry for each dim of a tensor.
pub(super) fn per_dim(cx: &Context, key: impl Key) -> Outcome<Dims> {
    let list = cx.exprs(key)?;
    cx.limits().check_rank(list.len())?;
    Ok(list)
}

/// A list of sizes.
pub(super) fn sizes(cx: &mut Context, key: impl Key) -> Outcome<Dims> {
    let shape = per_dim(cx, key)?;
    not_negative(cx, &shape)?;
    Ok(shape)
}

/// A number that must be at least `least`.
pub(super) fn at_least(cx: &mut Context, key: impl Key, least: i64) -> Outcome<Expr> {
    let number = number(cx, key)?;
    cx.require(number.ge(least), || format!("argument {key:?} is {number}, but must be at least {least}"))?;
    Ok(number)
}

/// A number. One that is passed as a tensor is unknown.
pub(super) fn number(cx: &Context, key: impl Key) -> Outcome<Expr> {
    if is_tensor(cx, key) { Ok(Expr::UNKNOWN) } else { cx.expr(key) }
}

pub(super) fn number_or(cx: &Context, key: impl Key, default: impl Into<Expr>) -> Outcome<Expr> {
    if cx.has(key) { number(cx, key) } else { Ok(default.into()) }
}

pub(super) fn is_tensor(cx: &Context, key: impl Key) -> bool {
    matches!(cx.arg(key), Arg::Value(_)) && cx.fact(key).is_ok_and(|fact| fact.kind != ValueKind::Scalar)
}

/// The items of a list argument, or the argument alone.
pub(super) fn items(arg: &Arg) -> &[Arg] {
    if let Arg::List(items) = arg { items } else { std::slice::from_ref(arg) }
}

pub(super) fn tensors(cx: &Context, key: impl Key) -> Outcome<Facts> {
    let fact = |item| cx.fact_of(item).ok_or_else(|| err!(Graph, "argument {key:?} must be tensors").into());
    items(cx.arg(key)).iter().map(fact).collect()
}

/// The dtype that an argument names, or `otherwise` if it is absent.
pub(super) fn dtype_or(cx: &Context, key: impl Key, otherwise: impl Into<Option<DType>>) -> Option<DType> {
    match cx.arg(key) {
        Arg::DType(dtype) => Some(*dtype),
        Arg::None => otherwise.into(),
        _ => None,
    }
}

pub(super) fn memory_format(cx: &Context, otherwise: MemoryFormat) -> MemoryFormat {
    if let Arg::MemoryFormat(format) = cx.arg("memory_format") { *format } else { otherwise }
}

pub(super) fn same_shape(cx: &mut Context, a: &[Expr], b: &[Expr]) -> Outcome<Dims> {
    if a.len() != b.len() {
        fault!("shapes {} and {} differ in rank", show_dims(a), show_dims(b));
    }
    a.iter().zip(b).map(|(x, y)| shared::same_dim(cx, x, y, [a, b])).collect()
}

/// Requires that `from` broadcasts to exactly `to`.
pub(super) fn expands_to(cx: &mut Context, from: &[Expr], to: &[Expr]) -> Outcome {
    let pairs = from.iter().rev().zip(to.iter().rev()).filter(|(from, to)| from != to && **from != 1);
    let fits =
        pairs.fold(Expr::bool(from.len() <= to.len()), |all, (from, to)| all.and(from.equals(to).or(from.equals(1))));
    cx.require(fits, || format!("shape {} does not broadcast to {}", show_dims(from), show_dims(to)))
}

/// A new contiguous tensor.
pub(super) fn fresh(dtype: impl Into<Option<DType>>, shape: Dims) -> Fact {
    Fact { dtype: dtype.into(), shape: Some(shape), ..Fact::default() }.contiguous()
}

/// A new tensor with these strides, if they are known.
pub(super) fn strided(dtype: impl Into<Option<DType>>, shape: Dims, strides: Option<Dims>) -> Fact {
    Fact { dtype: dtype.into(), shape: Some(shape), strides, offset: Expr::ZERO, ..Fact::default() }
}

/// The same tensor in the same place, without its contents.
pub(super) fn bare(fact: &Fact) -> Fact {
    if fact.is_tensor() { Fact { contents: None, ..fact.clone() } } else { fact.clone() }
}

/// The context of a rule whose values depend on where its operands' elements lie.
pub(super) fn on_layout<'c, 'a>(cx: &'c mut Context<'a>) -> &'c mut Context<'a> {
    cx.reads_layout();
    cx
}

/// Ends a rule with its results.
pub(super) fn give<const N: usize>(cx: &mut Context, results: [Fact; N]) -> Outcome {
    cx.results.iter_mut().zip(results).for_each(|(slot, result)| *slot = result);
    Ok(())
}

/// The rule of an operator that returns its first argument.
pub(super) fn itself(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    give(cx, [bare(&input)])
}

/// The rule of an operator whose result is contiguous, with the shape and dtype of its first argument.
pub(super) fn same_contiguous(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    give(cx, [fresh(input.dtype, owned(dims(&input)?))])
}

/// The same, for an operator whose layout is known only when its first argument is contiguous.
pub(super) fn same_plain(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    give(cx, [plain(input.dtype, owned(dims(&input)?), &[&input])])
}

/// A new tensor that is contiguous if these inputs are, and else of unknown layout.
pub(super) fn plain<F: AsRef<Fact>>(dtype: impl Into<Option<DType>>, shape: Dims, inputs: &[F]) -> Fact {
    match inputs.iter().all(|input| super::strides::is_row_major(input.as_ref())) {
        true => fresh(dtype, shape),
        false => strided(dtype, shape, None),
    }
}

/// A new image with that many spatial axes. A batch of 2D images keeps its format; for others kernels differ.
pub(super) fn image_like(input: &Arc<Fact>, spatial: usize, shape: Dims) -> Outcome<Fact> {
    match (spatial, shape.len()) {
        (2, 4) => super::strides::formatted(input.dtype, shape, super::strides::suggested_format(input)),
        _ => Ok(plain(input.dtype, shape, &[input])),
    }
}

/// What the file says of a result. Rules look at it only to tell which of several devices' behaviours is meant.
pub(super) fn recorded<'a>(cx: &Context<'a>, index: usize) -> Option<&'a Fact> {
    cx.graph.values[(*cx.node.outputs.get(index)?)?].declared.as_deref()
}
