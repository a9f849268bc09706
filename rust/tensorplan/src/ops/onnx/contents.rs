//! Following the elements of small tensors: where they move, and what a dtype makes of them.
//! An element is exact or unknown, and nothing here builds more elements than the limits allow.

use std::sync::Arc;

use smallvec::SmallVec;

use super::support::assume;
use crate::ir::{Contents, DType, Fact};
use crate::ops::{Context, Outcome, Stop};
use crate::sym::{Expr, Func};

pub(super) type Sizes = SmallVec<[usize; 4]>;

/// Sizes pass through a few floats at a time. Longer float tensors are weights, and following them only costs time.
const MOST_FLOATS: u64 = 256;

/// Every integer up to this is a float32.
const WHOLE_IN_FLOAT32: i64 = 1 << 24;

pub(super) fn sizes(dims: &[Expr]) -> Option<Sizes> {
    dims.iter().map(|dim| usize::try_from(dim.as_int()?).ok()).collect()
}

pub(super) fn count(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// The sizes of a tensor that is small enough to follow.
pub(super) fn followed(cx: &Context, fact: &Fact) -> Outcome<Sizes> {
    let limit = cx.limits().folded_elements;
    let limit = if fact.dtype.is_some_and(DType::is_float) { limit.min(MOST_FLOATS) } else { limit };
    fact.shape().and_then(sizes).filter(|sizes| count(sizes) as u64 <= limit).ok_or(Stop::Unknown)
}

/// [`followed`], of a result. A rule stops here at some sizes only, so it must have read and checked its arguments.
pub(super) fn room(cx: &Context, index: usize) -> Outcome<Sizes> {
    followed(cx, cx.results.get(index).ok_or(Stop::Unknown)?)
}

/// Sets the elements of a result, unless none of them is known. Many elements share the room of a few long expressions.
pub(super) fn fill(cx: &mut Context, index: usize, elements: impl IntoIterator<Item = Expr>) -> Outcome {
    let mut room = cx.limits().expression_size.saturating_mul(8);
    let charge = |element: Expr| {
        room = room.saturating_sub(u64::from(element.size()) - 1);
        if room > 0 { element } else { Expr::UNKNOWN }
    };
    let elements: Arc<[Expr]> = elements.into_iter().map(charge).collect();
    let telling = elements.is_empty() || elements.iter().any(|element| !element.is_missing());
    if let Some(result) = cx.results.get_mut(index).filter(|_| telling) {
        result.contents = Some(Contents::Listed(elements));
    }
    Ok(())
}

/// A small tensor whose elements are at hand.
pub(super) struct Array {
    pub sizes: Sizes,
    pub elements: Arc<[Expr]>,
    strides: Sizes,
}

impl Array {
    pub(super) fn of(fact: &Fact) -> Outcome<Self> {
        let sizes = fact.contents.as_ref().and(fact.shape()).and_then(sizes).ok_or(Stop::Unknown)?;
        let elements = fact.contents().filter(|all| all.len() == count(&sizes)).ok_or(Stop::Unknown)?;
        Ok(Self::new(sizes, elements))
    }

    /// As [`Self::of`], with unknown elements for a small tensor that has none.
    pub(super) fn or_blank(cx: &Context, fact: &Fact) -> Outcome<Self> {
        Self::of(fact).or_else(|_| {
            let sizes = followed(cx, fact)?;
            let elements = vec![Expr::UNKNOWN; count(&sizes)].into();
            Ok(Self::new(sizes, elements))
        })
    }

    fn new(sizes: Sizes, elements: Arc<[Expr]>) -> Self {
        let strides = (1..=sizes.len()).map(|next| count(&sizes[next..])).collect();
        Self { sizes, elements, strides }
    }

    /// The place of the element whose index on each axis is `index(axis)`, if that is inside.
    pub(super) fn place(&self, index: impl Fn(usize) -> Option<usize>) -> Option<usize> {
        let mut axes = self.sizes.iter().zip(&self.strides).enumerate();
        axes.try_fold(0usize, |place, (axis, (&size, &stride))| {
            place.checked_add(index(axis).filter(|&index| index < size)?.checked_mul(stride)?)
        })
    }

    /// The element at [`Self::place`], or unknown.
    pub(super) fn at(&self, index: impl Fn(usize) -> Option<usize>) -> Expr {
        self.place(index).and_then(|place| self.elements.get(place)).cloned().unwrap_or_default()
    }

    /// The element that broadcasts to an index of the same or a higher rank.
    pub(super) fn broadcast_to(&self, index: &[usize]) -> Expr {
        let own = &index[index.len().saturating_sub(self.sizes.len())..];
        self.at(|axis| if self.sizes[axis] == 1 { Some(0) } else { own.get(axis).copied() })
    }

    /// An index that may count from the end of an axis.
    pub(super) fn position(&self, axis: usize, index: &Expr) -> Option<usize> {
        let (index, size) = (isize::try_from(index.as_int()?).ok()?, *self.sizes.get(axis)?);
        if index < 0 { size.checked_add_signed(index) } else { Some(index.unsigned_abs()) }
    }
}

/// The elements of a tensor of these sizes, each made from its index.
pub(super) fn tabulate<T>(sizes: &[usize], mut element: impl FnMut(&[usize]) -> T) -> Vec<T> {
    let mut index: Sizes = smallvec::smallvec![0; sizes.len()];
    let each = (0..count(sizes)).map(|_| {
        let made = element(&index);
        for (position, &size) in index.iter_mut().zip(sizes).rev() {
            *position = if *position + 1 < size { *position + 1 } else { 0 };
            if *position > 0 {
                break;
            }
        }
        made
    });
    each.collect()
}

/// Fills a result from the first input, if both are small: `element` gets that input and an index of the result.
pub(super) fn rearrange(cx: &mut Context, result: usize, element: impl Fn(&Array, &[usize]) -> Expr) -> Outcome {
    let fact = cx.fact(0)?;
    let (Some(_), Ok(sizes)) = (&fact.contents, room(cx, result)) else { return Ok(()) };
    if count(&sizes) == 0 {
        return fill(cx, result, []);
    }
    let Ok(source) = Array::of(&fact) else { return Ok(()) };
    fill(cx, result, tabulate(&sizes, |index| element(&source, index)))
}

/// What is left of an exact value once it is stored as `dtype`.
pub(super) fn stored_as(cx: &mut Context, value: Expr, dtype: DType) -> Expr {
    match dtype {
        _ if value.is_missing() => Expr::UNKNOWN,
        DType::Bool => value.truth(),
        DType::Int64 if !value.is_float() => value,
        DType::Float64 => value,
        DType::Float32 => match value.as_dyadic() {
            Some((numerator, _)) if value.as_f64().is_none() && is_whole_in_float32(cx, &numerator) => value,
            _ => value.to_f32(),
        },
        DType::Float16 => half(&value, 11, -14, 65504.0),
        DType::BFloat16 => half(&value, 8, -126, 3.38e38),
        _ if dtype.is_integer() && dtype.bits() >= 8 => integer(cx, value, dtype),
        _ => Expr::UNKNOWN,
    }
}

fn is_whole_in_float32(cx: &mut Context, value: &Expr) -> bool {
    assume(cx, value.le(WHOLE_IN_FLOAT32).and(value.ge(-WHOLE_IN_FLOAT32)))
}

/// A value that is about to be rounded up or down. The float32 quotient of two such integers never crosses a whole
/// number, so the exact quotient serves.
pub(super) fn before_rounding(cx: &mut Context, value: &Expr) -> Expr {
    match value.as_call(Func::Single) {
        Some([exact]) if exact.as_ratio().is_some_and(|(top, _)| is_whole_in_float32(cx, &top)) => exact.clone(),
        _ => value.clone(),
    }
}

/// Rounded to a 16-bit float with that many significant bits.
fn half(value: &Expr, bits: i32, least_exponent: i32, largest: f64) -> Expr {
    // The exponent field of a float64.
    let exponent = |value: f64| (value.to_bits() >> 52 & 0x7ff) as i32 - 1023;
    value.as_f64().filter(|value| value.abs() <= largest).map_or(Expr::UNKNOWN, |value| {
        let step = 2f64.powi(exponent(value).max(least_exponent) + 1 - bits);
        Expr::float((value / step).round_ties_even() * step)
    })
}

fn integer(cx: &mut Context, value: Expr, dtype: DType) -> Expr {
    let (bits, was_float) = (u32::from(dtype.bits()), value.is_float());
    let value = if was_float { before_rounding(cx, &value).trunc() } else { value };
    let (least, most) = match dtype.is_unsigned() {
        true => (0, i64::MAX >> 63u32.saturating_sub(bits)),
        false => (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
    };
    let fits = value.ge(least).and(value.le(most));
    match fits.as_bool() {
        _ if value.is_missing() => Expr::UNKNOWN,
        Some(true) => value,
        // Models from TensorFlow hold every size as int32. One that depends on data has nowhere to keep a guard.
        None if bits >= 32 && !dtype.is_unsigned() && value.is_data_dependent() => value,
        None if bits >= 32 && assume(cx, fits) => value,
        // A float that is out of range converts to anything.
        _ if was_float || bits == 64 => Expr::UNKNOWN,
        _ => (value - least).modulo(1 << bits) + least,
    }
}
