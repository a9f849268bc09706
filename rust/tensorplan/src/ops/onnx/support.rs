//! Reading a node's arguments and setting the shapes of its results.

use smallvec::SmallVec;

use crate::error::{Error, err};
use crate::ir::{Dims, Fact, show_dims};
use crate::ops::{Context, Key, Outcome, Stop, shared};
use crate::sym::Expr;

pub(super) type Ints = SmallVec<[i64; 4]>;

/// Sets the shape of a result and keeps its dtype.
pub(super) fn give(cx: &mut Context, index: usize, dims: impl IntoIterator<Item = Expr>) -> Outcome {
    if let Some(result) = cx.results.get_mut(index) {
        result.shape = Some(dims.into_iter().collect());
    }
    Ok(())
}

/// [`give`], for dims that are worked out from the graph's numbers. Those of a result that the node has must be sizes.
pub(super) fn shaped<D: Into<Expr>>(cx: &mut Context, index: usize, dims: impl IntoIterator<Item = D>) -> Outcome {
    let dims: Dims = dims.into_iter().map(Into::into).collect();
    if cx.node.outputs.get(index).is_some_and(Option::is_some) {
        check_sizes(cx, &dims)?;
    }
    give(cx, index, dims)
}

/// The first result has the shape of the first input.
pub(super) fn same_shape(cx: &mut Context) -> Outcome {
    give(cx, 0, cx.shape(0)?)
}

pub(super) fn unknown_dims(rank: usize) -> Dims {
    smallvec::smallvec![Expr::UNKNOWN; rank]
}

fn wrong_rank(input: usize, dims: &[Expr], wanted: &str) -> Stop {
    err!(Shape, "input {input} has shape {}, but must have rank {wanted}", show_dims(dims)).into()
}

/// The dims of an input that must have that rank; unknown ones if its shape is unknown.
pub(super) fn of_rank(cx: &Context, input: usize, rank: usize) -> Outcome<Dims> {
    match cx.fact(input)?.shape() {
        Some(dims) if dims.len() != rank => Err(wrong_rank(input, dims, &rank.to_string())),
        Some(dims) => Ok(dims.into()),
        None => Ok(unknown_dims(rank)),
    }
}

/// [`of_rank`], for a pattern.
pub(super) fn dims<const RANK: usize>(cx: &Context, input: usize) -> Outcome<[Expr; RANK]> {
    let mut dims = of_rank(cx, input, RANK)?.into_iter();
    Ok(std::array::from_fn(|_| dims.next().unwrap_or_default()))
}

/// The dims of an input that must have at least that many.
pub(super) fn at_least(cx: &Context, input: usize, rank: usize) -> Outcome<Dims> {
    let dims = cx.shape(input)?;
    if dims.len() < rank { Err(wrong_rank(input, &dims, &format!("{rank} or more"))) } else { Ok(dims) }
}

/// The `axis` attribute, counted from the start.
pub(super) fn axis(cx: &Context, default: i64, rank: usize) -> Outcome<usize> {
    Ok(shared::axis(cx.int_or("axis", default)?, rank)?)
}

/// Numbers that are an attribute in early opsets and an input in later ones, if either is there.
pub(super) fn listed(cx: &Context, attribute: &str, input: usize) -> Outcome<Option<Dims>> {
    if cx.has(attribute) { cx.exprs(attribute).map(Some) } else { optional(cx, input) }
}

pub(super) fn optional(cx: &Context, key: impl Key) -> Outcome<Option<Dims>> {
    cx.has(key).then(|| cx.exprs(key)).transpose()
}

pub(super) fn integers(exprs: &[Expr]) -> Option<Ints> {
    exprs.iter().map(Expr::as_int).collect()
}

/// Axes counted from the start, none twice; all of them if none are given.
pub(super) fn distinct_axes(axes: Option<&[Expr]>, rank: usize) -> Outcome<SmallVec<[usize; 4]>> {
    let Some(axes) = axes else { return Ok((0..rank).collect()) };
    let mut found = SmallVec::new();
    for given in axes {
        let axis = shared::axis(given.as_int().ok_or(Stop::Unknown)?, rank)?;
        if found.contains(&axis) {
            return Err(err!(Shape, "axes {} name axis {axis} twice", show_dims(axes)).into());
        }
        found.push(axis);
    }
    Ok(found)
}

pub(super) fn check_length(what: &str, list: &[Expr], length: usize) -> Result<(), Error> {
    match list.len() == length {
        true => Ok(()),
        false => Err(err!(Shape, "{what} {} must have {length} entries", show_dims(list))),
    }
}

/// An integer attribute that must be at least 1. Without a default it must be there.
pub(super) fn positive(cx: &Context, attribute: &str, default: impl Into<Option<i64>>) -> Outcome<i64> {
    match default.into().map_or_else(|| cx.int(attribute), |default| cx.int_or(attribute, default))? {
        value @ 1.. => Ok(value),
        value => Err(err!(Shape, "{attribute} is {value}, but must be at least 1").into()),
    }
}

/// Requires that numbers which come from the graph are fit to be dims.
pub(super) fn check_sizes(cx: &mut Context, dims: &[Expr]) -> Outcome {
    for dim in dims.iter().filter(|dim| dim.is_float() || dim.range().min < 0) {
        let valid = if dim.is_float() { Expr::ZERO } else { dim.ge(0) };
        cx.require(valid, || format!("{} is not a shape: {dim} is no size", show_dims(dims)))?;
    }
    Ok(())
}

/// `size / parts`, which must be whole.
pub(super) fn divided(cx: &mut Context, size: &Expr, parts: impl Into<Expr>) -> Outcome<Expr> {
    let parts = parts.into();
    let whole = parts.differs(0).and(size.modulo(&parts).equals(0));
    cx.require(whole, || format!("a size of {size} does not divide by {parts}"))?;
    Ok(size.floor_div(parts))
}

/// Requires that two inputs agree on a dim.
pub(super) fn agree(cx: &mut Context, (first, a): (usize, &Expr), (second, b): (usize, &Expr)) -> Outcome<Expr> {
    if a == b {
        return Ok(a.clone());
    }
    let facts = [cx.fact(first)?, cx.fact(second)?];
    shared::same_dim(cx, a, b, facts.each_ref().map(|fact| fact.shape().unwrap_or_default()))
}

/// Whether a condition that fails only at odd sizes can be relied on. It becomes a guard if need be.
pub(super) fn assume(cx: &mut Context, condition: Expr) -> bool {
    cx.decide(condition, true).unwrap_or(false)
}

/// A size that the graph works out where we cannot follow, and that is at most `most`.
pub(super) fn up_to(cx: &mut Context, most: &Expr) -> Expr {
    if *most == 0 { Expr::ZERO } else { cx.data_dependent(0, most) }
}

/// Sets the first result's shape, which the elements of an input decide. A dim that they leave open depends on data, and
/// has no bound until the user gives one.
pub(super) fn give_from_data(cx: &mut Context, dims: impl IntoIterator<Item = Expr>) -> Outcome {
    let named = |dim: Expr| if dim == Expr::UNKNOWN { cx.data_dependent(0, dim) } else { dim };
    let dims: Dims = dims.into_iter().map(named).collect();
    give(cx, 0, dims)
}

/// Requires that parts make up a size.
pub(super) fn check_parts(cx: &mut Context, lengths: &[Expr], size: &Expr) -> Outcome {
    check_sizes(cx, lengths)?;
    let adds_up = lengths.iter().sum::<Expr>().equals(size);
    cx.require(adds_up, || format!("parts of {} do not add up to {size}", show_dims(lengths)))
}

/// The facts of the inputs from `first` on.
pub(super) fn inputs_from(cx: &Context, first: usize) -> Outcome<SmallVec<[std::sync::Arc<Fact>; 4]>> {
    (first..cx.positional().count()).map(|input| cx.fact(input)).collect()
}
