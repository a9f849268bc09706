//! How PyTorch lays out new tensors, and when it can view old ones. With integer sizes the answers are PyTorch's own.
//! With symbols they are those for sizes above 1; at 1 they differ only in strides that address nothing.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::args::{bare, dims, fault, ones, owned, strided};
use crate::ir::{DType, Dims, Fact, MemoryFormat, layout, show_dims};
use crate::ops::Outcome;
use crate::sym::Expr;

/// Axes, from the one that varies fastest in memory.
type Order = SmallVec<[usize; 8]>;

/// Shape and strides, if both are known.
pub(super) fn layout_of(fact: &Fact) -> Option<(&[Expr], &[Expr])> {
    let (shape, strides) = (fact.shape()?, fact.strides()?);
    (shape.len() == strides.len() && !shape.iter().chain(strides).any(Expr::is_missing)).then_some((shape, strides))
}

/// Compares sizes or strides. A multiple of one by a size counts as greater.
fn compare(a: &Expr, b: &Expr) -> Option<Ordering> {
    if let (Some(a), Some(b)) = (a.as_int(), b.as_int()) {
        return Some(a.cmp(&b));
    }
    let below = |a: &Expr, b: &Expr| {
        *a == 0 || *a == 1 && *b != 0 || a.le(b).as_bool() == Some(true) || *b != 0 && b.exact_div(a).is_some()
    };
    match () {
        () if a.is_missing() || b.is_missing() => None,
        () if a == b => Some(Ordering::Equal),
        () if below(a, b) => Some(Ordering::Less),
        () => below(b, a).then_some(Ordering::Greater),
    }
}

fn dense(shape: &[Expr], order: &[usize]) -> Dims {
    let (mut strides, mut step) = (ones(shape.len()), Expr::ONE);
    for &axis in order {
        let next = if shape[axis] == 0 { step.clone() } else { &step * &shape[axis] };
        strides[axis] = std::mem::replace(&mut step, next);
    }
    strides
}

fn order_of(format: MemoryFormat, rank: usize) -> Option<Order> {
    match (format, rank) {
        (MemoryFormat::Contiguous, _) => Some((0..rank).rev().collect()),
        (MemoryFormat::ChannelsLast, 4) => Some(Order::from_slice(&[1, 3, 2, 0])),
        (MemoryFormat::ChannelsLast3d, 5) => Some(Order::from_slice(&[1, 4, 3, 2, 0])),
        _ => None,
    }
}

/// A new tensor in that format, which may be unknown.
pub(super) fn formatted(dtype: impl Into<Option<DType>>, shape: Dims, format: Option<MemoryFormat>) -> Outcome<Fact> {
    let Some(format) = format else { return Ok(strided(dtype, shape, None)) };
    let Some(order) = order_of(format, shape.len()) else {
        fault!("shape {} cannot have the format {}", show_dims(&shape), format.name());
    };
    let strides = dense(&shape, &order);
    Ok(strided(dtype, shape, Some(strides)))
}

/// Whether its strides are exactly those of a new contiguous tensor.
pub(crate) fn is_row_major(fact: &Fact) -> bool {
    let Some((shape, strides)) = layout_of(fact) else { return false };
    let mut inner =
        strides.iter().zip(shape).skip(1).map(|(stride, size)| if *size == 0 { stride.clone() } else { stride * size });
    strides.iter().all(|stride| *stride == inner.next().unwrap_or(Expr::ONE))
}

/// The condition `tensor.is_contiguous(memory_format=format)`.
pub(super) fn is_contiguous(fact: &Fact, format: MemoryFormat) -> Expr {
    let Some((shape, strides)) = layout_of(fact) else { return Expr::UNKNOWN };
    let Some(order) = order_of(format, shape.len()) else { return Expr::bool(false) };
    let (mut holds, mut step) = (Expr::bool(true), Expr::ONE);
    for axis in order {
        if strides[axis] != step {
            holds = holds.and(shape[axis].equals(1).or(strides[axis].equals(&step)));
        }
        step = step * &shape[axis];
    }
    if format == MemoryFormat::Contiguous && holds != 1 { holds.or(step.equals(0)) } else { holds }
}

/// `Tensor::suggest_memory_format`, which convolutions, pools and others give their results.
pub(super) fn suggested_format(fact: &Fact) -> Option<MemoryFormat> {
    let format = match fact.rank()? {
        4 => MemoryFormat::ChannelsLast,
        5 => MemoryFormat::ChannelsLast3d,
        _ => return Some(MemoryFormat::Contiguous),
    };
    let (shape, strides) = layout_of(fact)?;
    let mut least = Expr::ZERO;
    for axis in order_of(format, shape.len())? {
        let is_ambiguous = axis == 0 && least == strides[1];
        if strides[1] == 0 || shape[axis] == 0 || is_ambiguous || compare(&strides[axis], &least)?.is_lt() {
            return Some(MemoryFormat::Contiguous);
        }
        least = &strides[axis] * &shape[axis];
    }
    Some(format)
}

/// The order in which an iteration over `shape` visits axes, given each operand's strides with 0 where it is broadcast.
/// The first operand that tells two axes apart decides between them.
fn iteration_order(shape: &[Expr], operands: &[Dims]) -> Option<Order> {
    let rank = |a: usize, b: usize| {
        for strides in operands.iter().filter(|strides| strides[a] != 0 && strides[b] != 0) {
            match compare(&strides[a], &strides[b])? {
                // Elements overlap unless one size is 1, and then sizes that may be equal decide nothing.
                Ordering::Equal if compare(&shape[a], &shape[b])?.is_gt() => {
                    return (shape[b].range().max <= 1 || shape[a].gt(&shape[b]) == 1).then_some(Ordering::Greater);
                }
                Ordering::Equal => {}
                decided => return Some(decided),
            }
        }
        Some(Ordering::Equal)
    };
    // The comparison is not transitive, so the result depends on this being an insertion sort.
    let mut order: Order = (0..shape.len()).rev().collect();
    for mut moving in 1..order.len() {
        for earlier in (0..moving).rev() {
            match rank(order[earlier], order[moving])? {
                Ordering::Greater => order.swap(earlier, std::mem::replace(&mut moving, earlier)),
                Ordering::Less => break,
                Ordering::Equal => {}
            }
        }
    }
    Some(order)
}

/// The strides of a result that is iterated together with operands of these broadcast strides.
pub(super) fn following(shape: &[Expr], operands: &[Dims]) -> Option<Dims> {
    operands.iter().all(|strides| strides.len() == shape.len()).then_some(())?;
    Some(dense(shape, &iteration_order(shape, operands)?))
}

/// An operand's strides when it is broadcast to `shape`.
pub(super) fn broadcast_strides(operand: &Fact, shape: &[Expr]) -> Option<Dims> {
    let (own, strides) = layout_of(operand)?;
    let mut all: Dims = smallvec::smallvec![Expr::ZERO; shape.len().checked_sub(own.len())?];
    let kept = own.iter().zip(strides).zip(&shape[all.len()..]);
    all.extend(kept.map(|((own, stride), size)| if *own == 1 && *size != 1 { Expr::ZERO } else { stride.clone() }));
    Some(all)
}

/// Whether it provably fills its extent, with each element once.
fn is_dense(shape: &[Expr], strides: &[Expr]) -> bool {
    let mut open: Order = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    let mut step = Expr::ONE;
    while let Some(found) = open.iter().position(|&axis| strides[axis] == step) {
        step = step * &shape[open.swap_remove(found)];
    }
    open.is_empty() || shape.iter().any(|size| *size == 0)
}

/// The strides of the result of an elementwise operator. Python numbers may be among the operands.
pub(super) fn elementwise<F: AsRef<Fact>>(shape: &[Expr], operands: &[F]) -> Option<Dims> {
    let tensors = || operands.iter().map(F::as_ref).filter(|operand| operand.is_tensor());
    if shape.len() < 2 || tensors().all(is_row_major) {
        return Some(layout::contiguous_strides(shape));
    }
    if operands.iter().all(|operand| operand.as_ref().shape() == Some(shape)) {
        for format in [MemoryFormat::Contiguous, MemoryFormat::ChannelsLast] {
            if tensors().all(|operand| is_contiguous(operand, format) == 1) {
                return Some(dense(shape, &order_of(format, shape.len())?));
            }
        }
        let (_, first) = layout_of(tensors().next()?)?;
        if is_dense(shape, first) && tensors().all(|operand| operand.strides() == Some(first)) {
            return Some(owned(first));
        }
    }
    let strides: Option<SmallVec<[Dims; 3]>> = tensors().map(|operand| broadcast_strides(operand, shape)).collect();
    following(shape, &strides?)
}

/// `torch.empty_like`.
pub(super) fn like(input: &Fact, dtype: impl Into<Option<DType>>, format: MemoryFormat) -> Outcome<Fact> {
    let Some(shape) = input.shape() else { return Ok(Fact::unranked(dtype)) };
    if format != MemoryFormat::Preserve {
        return formatted(dtype, owned(shape), Some(format));
    }
    let strides = match layout_of(input) {
        Some((_, strides)) if is_dense(shape, strides) => Some(owned(strides)),
        Some((_, strides)) => following(shape, &[owned(strides)]),
        None => (shape.len() < 2).then(|| ones(shape.len())),
    };
    Ok(strided(dtype, owned(shape), strides))
}

/// `tensor.clone()`.
pub(super) fn cloned(input: &Fact) -> Outcome<Fact> {
    like(input, input.dtype, MemoryFormat::Preserve)
}

/// The copy that functionalised writes make: it keeps gaps between elements, unless the elements overlap.
pub(super) fn cloned_with_gaps(input: &Fact) -> Outcome<Fact> {
    let Some((shape, strides)) = layout_of(input) else { return Ok(Fact { strides: None, ..cloned(input)? }) };
    if shape.iter().zip(strides).any(|(size, stride)| *stride == 0 && size.range().max > 1) {
        return cloned(input);
    }
    Ok(Fact { offset: if input.offset == 0 { Expr::ZERO } else { Expr::UNKNOWN }, ..bare(input) })
}

/// The strides with which `input` is, at every size, a view of shape `target`.
pub(super) fn view_strides(input: &Fact, target: &[Expr]) -> Option<Dims> {
    let (shape, strides) = layout_of(input)?;
    if shape.iter().any(|size| *size == 0) && shape == target {
        return Some(owned(strides));
    }
    if shape.iter().any(|size| *size == 0) || is_row_major(input) {
        return Some(layout::contiguous_strides(target));
    }
    // Each run of axes that is contiguous in itself must be covered by a run of the new axes.
    let (mut found, mut open) = (ones(target.len()), target.len());
    let (mut step, mut run) = (strides.last()?, Expr::ONE);
    for axis in (0..shape.len()).rev() {
        run = run * &shape[axis];
        if axis > 0 && (shape[axis - 1] == 1 || strides[axis - 1] == &run * step) {
            continue;
        }
        let mut covered = Expr::ONE;
        while open > 0 && (covered != run || target[open - 1] == 1) {
            open -= 1;
            found[open] = &covered * step;
            covered = covered * &target[open];
        }
        // The last run needs no check, since the element counts are required to agree.
        if axis > 0 && (covered != run || run.is_missing()) {
            return None;
        }
        (step, run) = (&strides[axis.saturating_sub(1)], Expr::ONE);
    }
    Some(found)
}

/// Whether `input` is provably at no size a view of shape `target`: two axes that are not contiguous would have to merge.
pub(super) fn is_never_view(input: &Fact, target: &[Expr]) -> Outcome<bool> {
    let (shape, strides) = (dims(input)?, layout_of(input).ok_or(crate::ops::Stop::Unknown)?.1);
    let proved = |condition: Expr| condition.as_bool() == Some(true);
    let trailing = |dims: &[Expr], from: usize| dims[from..].iter().product::<Expr>();
    let axes: Order = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    let is_torn = |(&outer, &inner): (&usize, &usize)| {
        let run = trailing(shape, inner);
        proved(shape[outer].gt(1))
            && proved(shape[inner].gt(1))
            && proved(strides[outer].differs(&strides[inner] * &shape[inner]))
            && (0..=target.len()).all(|from| {
                let covered = trailing(target, from);
                proved(covered.differs(&run)) || covered.exact_div(&run).is_some_and(|times| proved(times.differs(1)))
            })
    };
    Ok(proved(input.numel().gt(0)) && axes.iter().zip(axes.iter().skip(1)).any(is_torn))
}

/// The dense strides of `shape` with its axes in the order that they have in `pattern`.
pub(super) fn ordered_as(pattern: &Fact, shape: &[Expr]) -> Option<Dims> {
    let (sizes, strides) = layout_of(pattern).filter(|(sizes, _)| sizes.len() == shape.len())?;
    Some(dense(shape, &iteration_order(sizes, &[owned(strides)])?))
}
