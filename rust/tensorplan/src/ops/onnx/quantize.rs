//! Quantising and packing, where the shape is other than the input's.

use super::support::{axis, give, positive, same_shape, shaped};
use crate::error::err;
use crate::ops::{Context, Outcome, Stop};

pub(super) fn dynamic_quantize_linear(cx: &mut Context) -> Outcome {
    give(cx, 1, [])?;
    give(cx, 2, [])?;
    same_shape(cx)
}

pub(super) fn pack(cx: &mut Context) -> Outcome {
    let (group, bits) = if cx.has("bits") {
        (1, positive(cx, "bits", None)?)
    } else {
        let (radix, group) = (positive(cx, "radix", None)?, positive(cx, "group_size", None)?);
        let codes = u32::try_from(group).ok().and_then(|group| radix.checked_pow(group));
        let codes = codes.ok_or_else(|| err!(Overflow, "{group} codes of radix {radix} overflow 64 bits"))?;
        (group, (64 - (codes - 1).leading_zeros()).into())
    };
    let word = cx.results.first().and_then(|result| result.dtype).ok_or(Stop::Unknown)?.bits();
    let mut dims = cx.shape(0)?;
    let along = axis(cx, -1, dims.len())?;
    dims[along] = (dims[along].ceil_div(group) * bits).ceil_div(i64::from(word));
    give(cx, 0, dims)
}

pub(super) fn unpack(cx: &mut Context) -> Outcome {
    let mut dims = cx.shape(0)?;
    let along = axis(cx, -1, dims.len())?;
    dims[along] = cx.expr(1)?;
    shaped(cx, 0, dims)
}
