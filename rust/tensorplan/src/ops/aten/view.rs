//! Operators that always give a view: the same memory under other sizes, strides and offset.

use super::args::*;
use super::strides::{broadcast_strides, layout_of};
use super::{dtypes, reshape};
use crate::ir::{Arg, DType, Dims, Fact, show_dims};
use crate::ops::{Alias, Context, Outcome, Stop, shared};
use crate::sym::Expr;

/// A squeeze that has more possible results than this leaves the rank unknown.
const MOST_CASES: usize = 8;

rules! {
    alias detach data lift lift_fresh positive conj _conj _neg_view => itself;
    permute => |cx| change(cx, |cx, view| view.permute(&cx.ints(1)?));
    transpose swapaxes swapdims => |cx| change(cx, |cx, view| view.transpose(cx.int(1)?, cx.int(2)?));
    t matrix_H => |cx| change(cx, |_, view| view.reverse(2));
    numpy_T => |cx| change(cx, |_, view| view.reverse(usize::MAX));
    mT mH adjoint => |cx| change(cx, |_, view| if view.shape.is_empty() { Ok(()) } else { view.transpose(-2, -1) });
    movedim moveaxis => |cx| change(cx, move_axes);
    unsqueeze => |cx| change(cx, |cx, view| view.unsqueeze(cx.int(1)?));
    squeeze => squeeze;
    select => |cx| change(cx, select);
    slice => |cx| change(cx, |cx, view| slice(cx, view, 1));
    narrow => |cx| change(cx, narrow);
    diagonal linalg_diagonal => |cx| change(cx, diagonal);
    unfold => |cx| change(cx, unfold);
    expand broadcast_to => |cx| change(cx, |cx, view| per_dim(cx, 1).and_then(|target| view.expand(cx, &target)));
    expand_as => |cx| change(cx, |cx, view| cx.shape(1).and_then(|target| view.expand(cx, &target)));
    as_strided _reshape_alias => |cx| change(on_layout(cx), as_strided);
    view_as_real => |cx| change(cx, |_, view| view.split_complex());
    view_as_complex => |cx| change(cx, join_complex);
    real => |cx| change(cx, |_, view| view.complex_part(0));
    imag => |cx| change(cx, |_, view| view.complex_part(1));
    view _unsafe_view => |cx| if let Arg::DType(_) = cx.arg(1) { change(cx, reinterpret) } else { reshape::view(cx) };
    unbind => unbind;
    split unsafe_split split_with_sizes unsafe_split_with_sizes => split;
    chunk unsafe_chunk => chunk;
    tensor_split => |cx| tensor_split(cx, cx.int(2)?);
    hsplit => |cx| tensor_split(cx, i64::from(cx.shape(0)?.len() > 1));
    vsplit => |cx| tensor_split(cx, 0);
    dsplit => |cx| tensor_split(cx, 2);
    atleast_1d => |cx| at_least_rank(cx, 1);
    atleast_2d => |cx| at_least_rank(cx, 2);
    atleast_3d => |cx| at_least_rank(cx, 3);
    broadcast_tensors => broadcast_tensors;
    meshgrid => meshgrid;
    set_ => |cx| set(on_layout(cx));
}

/// A view in the making. It has a stride for each dim, which may be unknown.
#[derive(Clone)]
pub(super) struct View {
    dtype: Option<DType>,
    pub shape: Dims,
    strides: Dims,
    offset: Expr,
}

impl View {
    pub(super) fn of(fact: &Fact) -> Outcome<Self> {
        let shape = owned(dims(fact)?);
        let strides =
            layout_of(fact).map_or_else(|| smallvec::smallvec![Expr::UNKNOWN; shape.len()], |found| owned(found.1));
        Ok(Self { dtype: fact.dtype, shape, strides, offset: fact.offset.clone() })
    }

    pub(super) fn finish(self) -> Fact {
        let strides = Some(self.strides).filter(|strides| !strides.iter().any(Expr::is_missing));
        Fact { offset: self.offset, ..strided(self.dtype, self.shape, strides) }
    }

    fn push(&mut self, size: Expr, stride: Expr) {
        self.shape.push(size);
        self.strides.push(stride);
    }

    /// Drops an axis, at that index along it.
    pub(super) fn pick(&mut self, axis: usize, index: &Expr) {
        self.shape.remove(axis);
        let stride = self.strides.remove(axis);
        self.advance(index, &stride);
    }

    fn advance(&mut self, steps: &Expr, stride: &Expr) {
        if *steps != 0 {
            self.offset = &self.offset + steps * stride;
        }
    }

    fn narrow(&mut self, axis: usize, start: &Expr, length: Expr) {
        self.shape[axis] = length;
        self.advance(start, &self.strides[axis].clone());
    }

    pub(super) fn permute(&mut self, order: &[i64]) -> Outcome {
        (self.shape, self.strides) = (shared::permute(&self.shape, order)?, shared::permute(&self.strides, order)?);
        Ok(())
    }

    pub(super) fn transpose(&mut self, a: i64, b: i64) -> Outcome {
        let rank = self.shape.len();
        let (a, b) = (shared::axis(a, rank.max(1))?, shared::axis(b, rank.max(1))?);
        if rank > 0 {
            self.shape.swap(a, b);
            self.strides.swap(a, b);
        }
        Ok(())
    }

    fn reverse(&mut self, most_dims: usize) -> Outcome {
        if self.shape.len() > most_dims {
            fault!("shape {} has more than {most_dims} dims", show_dims(&self.shape));
        }
        self.shape.reverse();
        self.strides.reverse();
        Ok(())
    }

    pub(super) fn unsqueeze(&mut self, axis: i64) -> Outcome {
        let axis = shared::axis(axis, self.shape.len() + 1)?;
        let stride = self.shape.get(axis).map_or(Expr::ONE, |size| size * &self.strides[axis]);
        self.shape.insert(axis, Expr::ONE);
        self.strides.insert(axis, stride);
        Ok(())
    }

    /// `atleast_1d` to `atleast_3d`.
    pub(super) fn raise_to(&mut self, rank: usize) -> Outcome {
        while self.shape.len() < rank {
            self.unsqueeze(if self.shape.len() == 2 { -1 } else { 0 })?;
        }
        Ok(())
    }

    pub(super) fn expand(&mut self, cx: &mut Context, target: &[Expr]) -> Outcome {
        let from = self.shape.clone();
        let fault = || format!("shape {} cannot be expanded to {}", show_dims(&from), show_dims(target));
        cx.require(Expr::bool(from.len() <= target.len()), fault)?;
        let added = target.len() - from.len();
        for _ in 0..added {
            self.unsqueeze(0)?;
        }
        for (axis, wanted) in target.iter().enumerate().rev() {
            if axis < added {
                self.strides[axis] = match self.shape.get(axis + 1).filter(|_| !from.is_empty()) {
                    Some(size) => size * &self.strides[axis + 1],
                    None => Expr::ZERO,
                };
            }
            let size = &self.shape[axis];
            if (*wanted == -1 && axis >= added) || (wanted == size && !size.is_missing()) {
                continue;
            }
            cx.require(wanted.ge(0).and(size.equals(wanted).or(size.equals(1))), fault)?;
            self.strides[axis] = size.equals(1).select(0, &self.strides[axis]);
            self.shape[axis] = wanted.clone();
        }
        Ok(())
    }

    fn split_complex(&mut self) -> Outcome {
        self.dtype = self.dtype.map(dtypes::real);
        self.strides.iter_mut().chain([&mut self.offset]).for_each(|stride| *stride = &*stride * 2);
        self.push(Expr::int(2), Expr::ONE);
        Ok(())
    }

    fn complex_part(&mut self, part: i64) -> Outcome {
        if self.dtype.ok_or(Stop::Unknown)?.is_complex() {
            self.split_complex()?;
            self.pick(self.shape.len() - 1, &part.into());
        }
        Ok(())
    }
}

fn change(cx: &mut Context, edit: impl FnOnce(&mut Context, &mut View) -> Outcome) -> Outcome {
    let input = cx.fact(0)?;
    let mut view = View::of(&input)?;
    edit(cx, &mut view)?;
    give(cx, [view.finish()])
}

fn move_axes(cx: &mut Context, view: &mut View) -> Outcome {
    let (sources, targets, rank) = (cx.ints(1)?, cx.ints(2)?, view.shape.len());
    if rank == 0 {
        return Ok(());
    }
    let (moved, mut order) = (shared::axis_set(&sources, rank)?, vec![None; rank]);
    for (&source, &target) in sources.iter().zip(&targets) {
        order[shared::axis(target, rank)?] = Some(source);
    }
    let mut rest = (0..).zip(moved).filter(|(_, moved)| !moved).map(|(axis, _)| axis);
    view.permute(&order.into_iter().filter_map(|source| source.or_else(|| rest.next())).collect::<Vec<_>>())
}

/// A size that depends on data and may be 1 gives the result two cases, with that dim and without.
fn squeeze(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let shape = dims(&input)?;
    let chosen = cx.has("dim").then(|| cx.ints("dim")).transpose()?;
    let chosen = chosen.map(|axes| shared::axis_set(&axes, shape.len().max(1))).transpose()?;
    let mut cases = vec![View::of(&input)?];
    for axis in (0..shape.len()).rev().filter(|&axis| chosen.as_ref().is_none_or(|chosen| chosen[axis])) {
        let is_one = shape[axis].equals(1);
        let unsqueezed = match is_one.is_data_dependent() && is_one.is_known() && cases.len() <= MOST_CASES {
            true => cases.clone(),
            false if cx.decide(is_one, false)? => Vec::new(),
            false => continue,
        };
        cases.iter_mut().for_each(|view| view.pick(axis, &Expr::ZERO));
        cases.splice(..0, unsqueezed);
    }
    give(cx, [Fact::one_of(cases.into_iter().map(View::finish).collect())])
}

fn select(cx: &mut Context, view: &mut View) -> Outcome {
    let (axis, index) = (axis_of(cx, 1, &view.shape)?, cx.expr(2)?);
    let size = &view.shape[axis];
    let inside = index.lt(size).and((&index + size).ge(0));
    cx.require(inside, || format!("index {index} is outside axis {axis} of shape {}", show_dims(&view.shape)))?;
    view.pick(axis, &index.ge(0).select(&index, &index + size));
    Ok(())
}

/// The arguments from `first` on are the axis, start, end and step.
pub(super) fn slice(cx: &mut Context, view: &mut View, first: usize) -> Outcome {
    let (axis, step) = (axis_of(cx, first, &view.shape)?, at_least(cx, first + 3, 1)?);
    let (start, end) = (number_or(cx, first + 1, 0)?, number_or(cx, first + 2, i64::MAX)?);
    let (start, length) = shared::slice(&view.shape[axis], &start, &end, &step);
    view.narrow(axis, &start, length);
    let stride = &view.strides[axis] * step;
    view.strides[axis] = if stride.fault().is_some() { Expr::UNKNOWN } else { stride };
    Ok(())
}

fn narrow(cx: &mut Context, view: &mut View) -> Outcome {
    let (axis, given, length) = (axis_of(cx, 1, &view.shape)?, number(cx, 2)?, at_least(cx, 3, 0)?);
    let size = &view.shape[axis];
    let start = given.ge(0).select(&given, &given + size);
    cx.require(start.ge(0).and((&start + &length).le(size)), || {
        format!("{length} elements from {given} on are outside axis {axis} of shape {}", show_dims(&view.shape))
    })?;
    view.narrow(axis, &start, length);
    Ok(())
}

fn diagonal(cx: &mut Context, view: &mut View) -> Outcome {
    let (rows, columns) = (axis_of(cx, 2, &view.shape)?, axis_of(cx, 3, &view.shape)?);
    if rows == columns {
        fault!("a diagonal needs two different axes");
    }
    let shift = cx.expr(1)?;
    let (down, right) = ((-&shift).max(0), shift.max(0));
    let length = (&view.shape[rows] - &down).min(&view.shape[columns] - &right).max(0);
    let stride = &view.strides[rows] + &view.strides[columns];
    let mut starts = [(rows, down), (columns, right)];
    starts.sort_by_key(|(axis, _)| std::cmp::Reverse(*axis));
    for (axis, start) in starts {
        view.pick(axis, &length.equals(0).select(0, start));
    }
    view.push(length, stride);
    Ok(())
}

fn unfold(cx: &mut Context, view: &mut View) -> Outcome {
    let (window, step) = (at_least(cx, 2, 0)?, at_least(cx, 3, 1)?);
    let axis = axis_or_scalar(cx, 1, &view.shape)?;
    let (size, stride) =
        axis.map_or((Expr::ONE, Expr::ONE), |axis| (view.shape[axis].clone(), view.strides[axis].clone()));
    cx.require(window.le(&size), || format!("a window of {window} does not fit in a dim of {size}"))?;
    if let Some(axis) = axis {
        (view.shape[axis], view.strides[axis]) = ((size - &window).floor_div(&step) + 1, &stride * step);
    }
    view.push(window, stride);
    Ok(())
}

fn as_strided(cx: &mut Context, view: &mut View) -> Outcome {
    (view.shape, view.strides) = (sizes(cx, 1)?, sizes(cx, 2)?);
    if view.shape.len() != view.strides.len() {
        fault!("shape {} cannot have the strides {}", show_dims(&view.shape), show_dims(&view.strides));
    }
    if cx.has(3) {
        view.offset = at_least(cx, 3, 0)?;
    }
    Ok(())
}

fn join_complex(cx: &mut Context, view: &mut View) -> Outcome {
    let is_pair = view.shape.last().map_or(Expr::bool(false), |last| last.equals(2));
    cx.require(is_pair, || format!("shape {} must end in 2", show_dims(&view.shape)))?;
    view.pick(view.shape.len() - 1, &Expr::ZERO);
    view.dtype = view.dtype.and_then(dtypes::complex);
    view.strides.iter_mut().chain([&mut view.offset]).for_each(|stride| *stride = stride.floor_div(2));
    Ok(())
}

/// `view(dtype)`: the last dim grows or shrinks with the size of an element.
fn reinterpret(cx: &mut Context, view: &mut View) -> Outcome {
    let (from, to) = view.dtype.zip(dtype_or(cx, 1, None)).ok_or(Stop::Unknown)?;
    let (old, new) = (i64::from(from.bits()), i64::from(to.bits()));
    view.dtype = Some(to);
    if old == new {
        return Ok(());
    }
    let whole = view.shape.last().map_or(Expr::bool(false), |last| (last * old).modulo(new).equals(0));
    cx.require(whole, || format!("{from} of shape {} cannot be viewed as {to}", show_dims(&view.shape)))?;
    let scaled = view.strides.iter_mut().rev().skip(1).chain(view.shape.last_mut()).chain([&mut view.offset]);
    scaled.for_each(|count| *count = (&*count * old).floor_div(new));
    Ok(())
}

/// Requires that the node has no more results than `count`.
fn has_pieces(cx: &mut Context, count: &Expr, shape: &[Expr]) -> Outcome {
    let wanted = cx.results.len();
    cx.require(count.ge(Expr::count(wanted)), || {
        format!("shape {} gives {count} pieces, not {wanted}", show_dims(shape))
    })
}

fn unbind(cx: &mut Context) -> Outcome {
    let whole = View::of(&*cx.fact(0)?)?;
    let axis = axis_of(cx, 1, &whole.shape)?;
    has_pieces(cx, &whole.shape[axis], &whole.shape)?;
    for (index, result) in cx.results.iter_mut().enumerate() {
        let mut view = whole.clone();
        view.pick(axis, &Expr::count(index));
        *result = view.finish();
    }
    Ok(())
}

/// Results that follow each other along an axis.
fn pieces(cx: &mut Context, whole: &View, axis: usize, lengths: impl Iterator<Item = Expr>) -> Outcome {
    let mut start = Expr::ZERO;
    for (result, length) in cx.results.iter_mut().zip(lengths) {
        let mut view = whole.clone();
        view.narrow(axis, &start, length.clone());
        (*result, start) = (view.finish(), start + length);
    }
    Ok(())
}

/// Pieces of `step` elements, of which the last may be shorter. There are at most `most`.
fn even_pieces(cx: &mut Context, whole: &View, axis: usize, step: &Expr, most: Option<&Expr>) -> Outcome {
    let (size, count) = (&whole.shape[axis], cx.results.len());
    let rest = size - step * Expr::count(count.saturating_sub(1));
    if count > 1 {
        let enough = most.map_or(rest.gt(0), |most| rest.gt(0).or(size.equals(0)).and(most.ge(Expr::count(count))));
        cx.require(enough, || format!("shape {} does not give {count} pieces of {step}", show_dims(&whole.shape)))?;
    }
    let last = if most == Some(&Expr::count(count)) { rest } else { rest.min(step) };
    pieces(cx, whole, axis, std::iter::repeat_n(step.clone(), count.saturating_sub(1)).chain([last]))
}

fn split(cx: &mut Context) -> Outcome {
    let whole = View::of(&*cx.fact(0)?)?;
    let axis = axis_of(cx, 2, &whole.shape)?;
    if !matches!(cx.arg(1), Arg::List(_)) {
        let step = at_least(cx, 1, 0)?;
        return even_pieces(cx, &whole, axis, &step, None);
    }
    let lengths = cx.exprs(1)?;
    not_negative(cx, &lengths)?;
    has_pieces(cx, &Expr::count(lengths.len()), &whole.shape)?;
    cx.require(lengths.iter().cloned().sum::<Expr>().equals(&whole.shape[axis]), || {
        format!("pieces of {} do not add up to axis {axis} of shape {}", show_dims(&lengths), show_dims(&whole.shape))
    })?;
    pieces(cx, &whole, axis, lengths.into_iter())
}

fn chunk(cx: &mut Context) -> Outcome {
    let whole = View::of(&*cx.fact(0)?)?;
    let (axis, count) = (axis_of(cx, 2, &whole.shape)?, at_least(cx, 1, 1)?);
    even_pieces(cx, &whole, axis, &whole.shape[axis].ceil_div(&count), Some(&count))
}

fn tensor_split(cx: &mut Context, axis: i64) -> Outcome {
    let whole = View::of(&*cx.fact(0)?)?;
    let axis = shared::axis(axis, whole.shape.len())?;
    let size = &whole.shape[axis];
    if is_tensor(cx, 1) {
        for index in 0..cx.results.len() {
            let mut view = whole.clone();
            view.narrow(axis, &Expr::UNKNOWN, cx.data_dependent(0, size));
            cx.set(index, view.finish());
        }
        return Ok(());
    }
    if !matches!(cx.arg(1), Arg::List(_)) {
        let count = at_least(cx, 1, 1)?;
        has_pieces(cx, &count, &whole.shape)?;
        return pieces(cx, &whole, axis, (0..).map(|index: i64| (size - index).ceil_div(&count)));
    }
    let cuts = joined(&joined(&[Expr::ZERO], &cx.exprs(1)?), &[i64::MAX.into()]);
    has_pieces(cx, &Expr::count(cuts.len() - 1), &whole.shape)?;
    for (result, ends) in cx.results.iter_mut().zip(cuts.windows(2)) {
        let ((start, length), mut view) = (shared::slice(size, &ends[0], &ends[1], &Expr::ONE), whole.clone());
        view.narrow(axis, &start, length);
        *result = view.finish();
    }
    Ok(())
}

fn at_least_rank(cx: &mut Context, rank: usize) -> Outcome {
    for (index, input) in tensors(cx, 0)?.iter().enumerate() {
        let mut view = View::of(input)?;
        view.raise_to(rank)?;
        cx.set(index, view.finish());
    }
    Ok(())
}

fn broadcast_tensors(cx: &mut Context) -> Outcome {
    let inputs = tensors(cx, 0)?;
    let shape = inputs.iter().try_fold(Dims::new(), |shape, input| shared::broadcast(cx, &shape, dims(input)?))?;
    for (index, input) in inputs.iter().enumerate() {
        let mut view = View::of(input)?;
        view.expand(cx, &shape)?;
        cx.set(index, view.finish());
    }
    Ok(())
}

fn meshgrid(cx: &mut Context) -> Outcome {
    let inputs = tensors(cx, 0)?;
    cx.limits().check_rank(inputs.len())?;
    let swaps = cx.text("indexing") == Some("xy") && inputs.len() > 1;
    let axis = |index: usize| if swaps && index < 2 { 1 - index } else { index };
    let shape: Dims = (0..inputs.len()).map(|index| inputs[axis(index)].numel()).collect();
    for (index, input) in inputs.iter().enumerate() {
        let along = broadcast_strides(input, &[input.numel()]).and_then(|mut strides| strides.pop());
        let strides = along.map(|along| {
            (0..shape.len()).map(|at| if at == axis(index) { along.clone() } else { Expr::ZERO }).collect()
        });
        cx.set(index, Fact { offset: input.offset.clone(), ..strided(input.dtype, shape.clone(), strides) });
    }
    Ok(())
}

/// `x.set_(source)` makes `x` another name for the source.
fn set(cx: &mut Context) -> Outcome {
    if !is_tensor(cx, "source") || cx.has("size") {
        return Err(Stop::Unknown);
    }
    cx.set_alias(0, Alias::View(cx.value("source")?));
    give(cx, [bare(&*cx.fact("source")?)])
}
