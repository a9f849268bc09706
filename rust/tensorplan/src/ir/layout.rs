//! Arithmetic on shapes and strides that holds for every operator set.

use super::{DType, Dims, Fact};
use crate::sym::Expr;

/// Row-major strides. As in PyTorch, an empty dim counts as 1.
pub(crate) fn contiguous_strides(shape: &[Expr]) -> Dims {
    let mut strides: Dims = shape.iter().map(|_| Expr::ONE).collect();
    for axis in (1..shape.len()).rev() {
        // The strides of an empty tensor address nothing, so a symbolic dim needs no `max(dim, 1)`.
        strides[axis - 1] = if shape[axis] == 0 { strides[axis].clone() } else { &strides[axis] * &shape[axis] };
    }
    strides
}

/// The bytes that `elements` take when packed.
pub(crate) fn bytes_of(elements: &Expr, dtype: DType) -> Expr {
    match i64::from(dtype.bits()) {
        0 => Expr::UNKNOWN,
        bits if bits % 8 == 0 => elements * (bits / 8),
        bits => (elements * bits).ceil_div(8),
    }
}

/// The elements from a tensor's first to its last, or its number of elements where the strides are unknown. That of a
/// sparse tensor is unknown.
pub(crate) fn extent(fact: &Fact) -> Expr {
    if fact.sparse {
        return Expr::UNKNOWN;
    }
    let numel = fact.numel();
    match (fact.shape(), fact.strides()) {
        (Some(shape), Some(strides)) if numel != 0 && strides.iter().all(Expr::is_known) => {
            let span = shape.iter().zip(strides).map(|(size, stride)| (size - 1) * stride).sum::<Expr>() + 1;
            if span == numel || numel.fault().is_some() { numel } else { numel.equals(0).select(0, span) }
        }
        _ => numel,
    }
}

/// Whether two tensors of one shape provably put each element at the same distance from their first.
pub(crate) fn same_strides(a: &Fact, b: &Fact) -> bool {
    let (Some(shape), Some(first), Some(second)) = (a.shape(), a.strides(), b.strides()) else { return false };
    let agree = |(size, (a, b)): (&Expr, (&Expr, &Expr))| size.range().max <= 1 || (a == b && !a.is_missing());
    first.len() == second.len() && shape.iter().zip(first.iter().zip(second)).all(agree)
}

/// The axes from the outermost in memory to the innermost, for large sizes.
pub(crate) fn axes_by_stride(strides: &[Expr]) -> Vec<usize> {
    let mut axes: Vec<usize> = (0..strides.len()).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].substitute(&|_| Some(Expr::int(64))).as_int()));
    axes
}

/// The strides of a dense tensor whose axes lie in that order, outermost first.
pub(crate) fn strides_in_order(shape: &[Expr], order: &[usize]) -> Dims {
    let sorted = contiguous_strides(&order.iter().map(|&axis| shape[axis].clone()).collect::<Vec<_>>());
    let mut strides = sorted.clone();
    order.iter().zip(sorted).for_each(|(&axis, stride)| strides[axis] = stride);
    strides
}
