//! Pieces of shape rules that ATen and ONNX have in common. They work on dims alone and know no operator's arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Context, Outcome, Stop};
use crate::error::{Error, ErrorKind, Result, ensure, err};
use crate::ir::{Dims, Fact, ValueKind, show_dims};
use crate::sym::{Expr, Func};

/// An axis that may count from the end.
pub(super) fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = if axis < 0 { axis.checked_add_unsigned(rank as u64) } else { Some(axis) };
    let inside = from_start.and_then(|axis| usize::try_from(axis).ok()).filter(|&axis| axis < rank);
    inside.ok_or_else(|| err!(Shape, "axis {axis} is outside a tensor of rank {rank}"))
}

/// Which of `rank` axes are listed.
pub(super) fn axis_set(axes: &[i64], rank: usize) -> Result<smallvec::SmallVec<[bool; 8]>> {
    let mut chosen = smallvec::smallvec![false; rank];
    for &given in axes {
        chosen[axis(given, rank)?] = true;
    }
    Ok(chosen)
}

/// The plainer of two expressions for one number.
pub(super) fn plainer(a: &Expr, b: &Expr) -> Expr {
    let cost =
        |dim: &Expr| (dim.is_missing(), !dim.is_known(), dim.is_data_dependent(), dim.as_int().is_none(), dim.size());
    if cost(b) < cost(a) { b.clone() } else { a.clone() }
}

/// A dim that two shapes must agree on.
pub(super) fn same_dim(cx: &mut Context, a: &Expr, b: &Expr, shapes: [&[Expr]; 2]) -> Outcome<Expr> {
    cx.require(a.equals(b), || format!("shapes {} and {} do not agree", show_dims(shapes[0]), show_dims(shapes[1])))?;
    Ok(plainer(a, b))
}

pub(super) fn broadcast(cx: &mut Context, a: &[Expr], b: &[Expr]) -> Outcome<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims: Dims = long.iter().cloned().collect();
    for (x, y) in dims.iter_mut().rev().zip(short.iter().rev()) {
        if x != y && *y != 1 {
            if *x != 1 {
                let fits = x.equals(y).or(x.equals(1)).or(y.equals(1));
                cx.require(fits, || format!("shapes {} and {} do not broadcast", show_dims(a), show_dims(b)))?;
            }
            // A dim that is never 1 is the result.
            let firm = x.term().and(y.term()).map(|_| [&*x, y].map(|dim| cx.proves(&dim.differs(1))));
            *x = match firm {
                Some([true, true]) => plainer(x, y),
                Some([true, false]) => x.clone(),
                Some([false, true]) => y.clone(),
                _ => x.broadcast(y),
            };
        }
    }
    Ok(dims)
}

/// `numpy.matmul`.
pub(super) fn matmul(cx: &mut Context, a: &[Expr], b: &[Expr]) -> Outcome<Dims> {
    let (Some(left), Some(right)) = (a.last(), b.get(b.len().saturating_sub(2))) else {
        return Err(err!(Shape, "shapes {} and {} cannot be multiplied", show_dims(a), show_dims(b)).into());
    };
    same_dim(cx, left, right, [a, b])?;
    let mut dims = broadcast(cx, &a[..a.len().saturating_sub(2)], &b[..b.len().saturating_sub(2)])?;
    dims.extend(a.iter().rev().nth(1).cloned());
    dims.extend(b.last().filter(|_| b.len() > 1).cloned());
    Ok(dims)
}

/// The letters of a term before its ellipsis, and those after it if it has one.
fn subscripts(term: &str, malformed: ErrorKind) -> Result<(&[u8], Option<&[u8]>)> {
    let (before, after) = term.split_once("...").map_or((term, None), |(before, after)| (before, Some(after)));
    match before.bytes().chain(after.unwrap_or_default().bytes()).all(|letter| letter.is_ascii_alphabetic()) {
        true => Ok((before.as_bytes(), after.map(str::as_bytes))),
        false => Err(Error::new(malformed, format!("{term:?} is not a term of an equation"))),
    }
}

/// The shape of an Einstein sum, and whether any axis is summed. `malformed` is the kind of error for a bad equation.
pub(super) fn einsum(
    cx: &mut Context,
    equation: &str,
    inputs: &[Arc<Fact>],
    malformed: ErrorKind,
) -> Outcome<(Dims, bool)> {
    let equation = equation.replace(' ', "");
    let (terms, output) = equation.split_once("->").map_or((&*equation, None), |(terms, output)| (terms, Some(output)));
    if terms.split(',').count() != inputs.len() {
        return Err(
            Error::new(malformed, format!("equation {equation:?} does not have {} operands", inputs.len())).into()
        );
    }
    // For each letter its size and how often it occurs.
    let mut letters = BTreeMap::<u8, (Expr, usize)>::new();
    let mut batch = Dims::new();
    for (term, input) in terms.split(',').zip(inputs) {
        let (before, after) = subscripts(term, malformed)?;
        let shape = input.shape().ok_or(Stop::Unknown)?;
        let spare = shape.len().checked_sub(before.len() + after.map_or(0, <[u8]>::len));
        let spare = spare.filter(|&spare| spare == 0 || after.is_some());
        let spare = spare.ok_or_else(|| err!(Shape, "term {term:?} does not fit shape {}", show_dims(shape)))?;
        let (unnamed, last) = shape[before.len()..].split_at(spare);
        batch = broadcast(cx, &batch, unnamed)?;
        for (&letter, dim) in before.iter().zip(shape).chain(after.unwrap_or_default().iter().zip(last)) {
            let (size, uses) = letters.entry(letter).or_insert((Expr::ONE, 0));
            let fits = size.equals(dim).or(size.equals(1)).or(dim.equals(1));
            cx.require(fits, || format!("{} is {size}, but {dim} in shape {}", char::from(letter), show_dims(shape)))?;
            *size = size.broadcast(dim);
            *uses += 1;
        }
    }
    let once: Vec<u8> = letters.iter().filter(|(_, (_, uses))| *uses == 1).map(|(letter, _)| *letter).collect();
    let (before, after) = output.map_or(Ok((&[][..], Some(&once[..]))), |term| subscripts(term, malformed))?;
    let mut sized = |wanted: &[u8]| {
        let sizes: Option<Dims> = wanted.iter().map(|letter| Some(letters.remove(letter)?.0)).collect();
        let fault = || format!("the result of {equation:?} has a letter twice, or one that no operand has");
        sizes.ok_or_else(|| Error::new(malformed, fault()))
    };
    let mut shape = sized(before)?;
    shape.extend(after.map(|_| std::mem::take(&mut batch)).unwrap_or_default());
    shape.extend(sized(after.unwrap_or_default())?);
    Ok((shape, !letters.is_empty() || !batch.is_empty()))
}

pub(super) fn concat(cx: &mut Context, shapes: &[Dims], along: i64) -> Outcome<Dims> {
    let (first, rest) = shapes.split_first().ok_or_else(|| err!(Shape, "there is nothing to concatenate"))?;
    let (along, mut dims) = (axis(along, first.len())?, first.clone());
    for shape in rest {
        let same_rank = Expr::bool(shape.len() == first.len());
        cx.require(same_rank, || format!("shapes {} and {} differ in rank", show_dims(first), show_dims(shape)))?;
        for (_, (dim, other)) in dims.iter_mut().zip(shape).enumerate().filter(|pair| pair.0 != along) {
            *dim = same_dim(cx, dim, other, [first, shape])?;
        }
    }
    dims[along] = shapes.iter().map(|shape| &shape[along]).sum();
    Ok(dims)
}

/// `target` with its -1 worked out. A symbolic entry is taken not to be -1.
pub(super) fn reshape(cx: &mut Context, from: Option<&[Expr]>, target: &[Expr]) -> Outcome<Dims> {
    match from {
        Some(dims) => cx.once("reshape", [dims, target], |cx| reshaped(cx, from, target)),
        None => reshaped(cx, from, target),
    }
}

fn reshaped(cx: &mut Context, from: Option<&[Expr]>, target: &[Expr]) -> Outcome<Dims> {
    let fault =
        || format!("shape {} cannot be reshaped to {}", from.map_or("(...)".into(), show_dims), show_dims(target));
    let total = from.map_or(Expr::UNKNOWN, |dims| dims.iter().product());
    let rest: Expr = target.iter().filter(|dim| **dim != -1).product();
    let mut dims: Dims = target.iter().cloned().collect();
    for dim in dims.iter_mut().filter(|dim| **dim != -1 && dim.range().min < 0) {
        match cx.decide(dim.ge(0), true) {
            Ok(valid) => cx.require(Expr::bool(valid), fault)?,
            Err(_) => {
                *dim = if dim.is_known() { dim.ge(0).select(&*dim, total.floor_div(-&rest)) } else { Expr::UNKNOWN }
            }
        }
    }
    let mut open = dims.iter_mut().filter(|dim| **dim == -1);
    match (open.next(), open.next()) {
        (None, _) if target.iter().all(|dim| dim.range().min >= 0) => cx.require(total.equals(&rest), fault)?,
        (None, _) => {}
        (Some(dim), second) => {
            cx.require(Expr::bool(second.is_none()).and(rest.differs(0)), fault)?;
            cx.require(total.modulo(&rest).equals(0), fault)?;
            *dim = total.floor_div(&rest);
        }
    }
    Ok(dims)
}

pub(super) fn permute(dims: &[Expr], order: &[i64]) -> Result<Dims> {
    let whole = order.len() == dims.len() && axis_set(order, dims.len())?.iter().all(|&chosen| chosen);
    ensure!(whole, Shape, "{} is no permutation of the axes of shape {}", show_dims(order), show_dims(dims));
    order.iter().map(|&from| Ok(dims[axis(from, dims.len())?].clone())).collect()
}

/// `dims` with the chosen axes dropped, or kept as 1.
pub(super) fn reduce(dims: &[Expr], chosen: &[bool], keep: bool) -> Dims {
    dims.iter()
        .zip(chosen)
        .filter_map(|(dim, &chosen)| if chosen { keep.then_some(Expr::ONE) } else { Some(dim.clone()) })
        .collect()
}

/// The first index and the length of `[start:end:step]` as in Python, for a positive step.
pub(super) fn slice(size: &Expr, start: &Expr, end: &Expr, step: &Expr) -> (Expr, Expr) {
    let clamp = |index: &Expr| match index.as_int() {
        // Exporters write "to the end" and "from the start" as any very large number.
        Some(0x3fff_ffff_ffff_ffff..) => size.clone(),
        Some(0 | ..-0x3fff_ffff_ffff_ffff) => Expr::ZERO,
        _ => index.ge(0).select(index.min(size), (index + size).max(0)),
    };
    let (start, end) = (clamp(start), clamp(end));
    // `n - max(n - k, 0)` reads better as `min(n, k)`.
    let starts = start.as_call(Func::Max).unwrap_or(std::slice::from_ref(&start));
    let length = starts.iter().map(|start| &end - start).reduce(|a, b| a.min(b)).unwrap_or_default().max(0);
    (start, length.ceil_div(step))
}

/// One axis of a convolution or pool.
pub(super) struct Window {
    pub kernel: Expr,
    pub stride: Expr,
    pub dilation: Expr,
    pub before: Expr,
    pub after: Expr,
}

impl Window {
    /// The elements from the kernel's first to its last.
    pub(super) fn span(&self) -> Expr {
        (&self.kernel - 1) * &self.dilation + 1
    }

    /// What is left of the padded size once the window is in it.
    pub(super) fn slack(&self, size: &Expr) -> Expr {
        size + &self.before + &self.after - self.span()
    }

    /// How many places it has. With `ceil`, a last one that hangs over counts unless it starts in the right padding.
    pub(super) fn count(&self, size: &Expr, ceil: bool) -> Expr {
        let room = self.slack(size);
        match ceil {
            true => (room.ceil_div(&self.stride) + 1).min((size + &self.before).ceil_div(&self.stride)),
            false => room.floor_div(&self.stride) + 1,
        }
    }

    /// The size after a transposed convolution.
    pub(super) fn transposed(&self, size: &Expr, output_padding: &Expr) -> Expr {
        (size - 1) * &self.stride + self.span() + output_padding - &self.before - &self.after
    }
}

/// A size that is `a` if `condition` and else `b`. Where the condition is unknown, it is a new data-dependent size between
/// the two.
pub(super) fn either_size(cx: &mut Context, condition: &Expr, a: &Expr, b: &Expr) -> Expr {
    match condition.select(a, b) {
        chosen if chosen.is_known() || !a.is_known() || !b.is_known() => chosen,
        _ => cx.data_dependent(a.min(b), a.max(b)),
    }
}

/// What holds of a value that is `a` if `condition` and else `b`.
pub(super) fn either(cx: &mut Context, condition: &Expr, a: &Fact, b: &Fact) -> Fact {
    if a == b {
        return a.clone();
    }
    let mut choose = |a: &Expr, b: &Expr| either_size(cx, condition, a, b);
    let mut fact = Fact::of_kind(if a.kind == b.kind { a.kind } else { ValueKind::Opaque });
    fact.dtype = a.dtype.filter(|_| a.dtype == b.dtype);
    if let (Some(x), Some(y), true) = (a.shape(), b.shape(), a.rank() == b.rank()) {
        fact.shape = Some(x.iter().zip(y).map(|(x, y)| choose(x, y)).collect());
    }
    if a.kind == ValueKind::Scalar {
        return fact.with_contents([choose(&a.item(), &b.item())]);
    }
    if a.shape == b.shape && a.strides == b.strides {
        (fact.strides, fact.offset) = (a.strides.clone(), condition.select(&a.offset, &b.offset));
    }
    match (a.shape == b.shape && a.contents.is_some() && b.contents.is_some()).then(|| a.contents().zip(b.contents())) {
        Some(Some((x, y))) => fact.with_contents(x.iter().zip(&*y).map(|(x, y)| condition.select(x, y))),
        _ => fact,
    }
}
