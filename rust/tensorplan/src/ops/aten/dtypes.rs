//! PyTorch's type promotion, with float32 as the default dtype.

use std::sync::Arc;

use crate::ir::DType::{self, *};
use crate::ir::Fact;

/// Bool, integer, float, complex.
fn category(dtype: DType) -> u8 {
    u8::from(dtype.is_integer()) + 2 * u8::from(dtype.is_float()) + 3 * u8::from(dtype.is_complex())
}

/// `torch.promote_types`.
pub(super) fn promote(a: DType, b: DType) -> Option<DType> {
    let (low, high) = if (category(a), a.bits()) <= (category(b), b.bits()) { (a, b) } else { (b, a) };
    let is_small_float = |dtype: DType| dtype.is_float() && dtype.bits() < 16;
    let is_wide_unsigned = |dtype: DType| matches!(dtype, UInt16 | UInt32 | UInt64);
    match (low, high) {
        _ if a == b => Some(a),
        _ if is_small_float(a) || is_small_float(b) => None,
        _ if (is_wide_unsigned(a) || is_wide_unsigned(b)) && !high.is_float() => None,
        (UInt8, Int8) | (Int8, UInt8) => Some(Int16),
        (Float16, BFloat16) | (BFloat16, Float16) => Some(Float32),
        _ if low.is_float() && high.is_complex() => complex(promote(low, real(high))?),
        _ => Some(high),
    }
}

/// `torch.result_type`: tensors with dims outrank those without, and these outrank Python numbers, unless the lesser
/// one is of a higher category.
pub(super) fn result_type(operands: &[Arc<Fact>]) -> Option<DType> {
    let mut tiers: [Option<DType>; 3] = [None; 3];
    for operand in operands {
        let (tier, dtype) = match (operand.is_tensor(), operand.dtype?) {
            (false, Float64) => (2, Float32),
            (false, Complex128) => (2, Complex64),
            (false, dtype) => (2, dtype),
            (true, dtype) if operand.rank().is_none() => {
                operands.iter().all(|other| !other.is_tensor() || other.dtype == Some(dtype)).then_some((0, dtype))?
            }
            (true, dtype) => (usize::from(operand.rank() == Some(0)), dtype),
        };
        tiers[tier] = Some(promote(tiers[tier].unwrap_or(dtype), dtype)?);
    }
    let mut from_least = tiers.into_iter().rev().flatten();
    let least = from_least.next()?;
    from_least.try_fold(least, |lesser, greater| match () {
        () if category(lesser) <= category(greater) => Some(greater),
        () if greater.is_float() => complex(greater),
        () => Some(lesser),
    })
}

/// What a function like `sin` gives for that dtype.
pub(super) fn floating(dtype: DType) -> DType {
    if category(dtype) < 2 { Float32 } else { dtype }
}

/// What a sum of that dtype is.
pub(super) fn accumulated(dtype: DType) -> DType {
    if category(dtype) < 2 { Int64 } else { dtype }
}

pub(super) fn real(dtype: DType) -> DType {
    match dtype {
        Complex32 => Float16,
        Complex64 => Float32,
        Complex128 => Float64,
        other => other,
    }
}

pub(super) fn complex(dtype: DType) -> Option<DType> {
    match real(dtype) {
        Float16 => Some(Complex32),
        Float32 | BFloat16 => Some(Complex64),
        Float64 => Some(Complex128),
        _ => None,
    }
}
