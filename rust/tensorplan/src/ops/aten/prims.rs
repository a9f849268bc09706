//! The `prims` operators that decompositions leave in a graph.

use super::args::*;
use super::view::View;
use super::{convert, pointwise};
use crate::ir::{DType, show_dims};
use crate::ops::{Context, Outcome, shared};

rules! {
    convert_element_type clone => convert::copy_as;
    view_of => itself;
    add sub mul div maximum minimum pow remainder fmod => pointwise::binary;
    iota => |cx| at_least(cx, 0, 0).and_then(|length| give(cx, [fresh(dtype_or(cx, "dtype", DType::Int64), owned(&[length]))]));
    broadcast_in_dim => broadcast_in_dim;
}

fn broadcast_in_dim(cx: &mut Context) -> Outcome {
    let (mut view, shape) = (View::of(&*cx.fact(0)?)?, sizes(cx, 1)?);
    let kept = shared::axis_set(&cx.ints(2)?, shape.len())?;
    if kept.iter().filter(|&&kept| kept).count() != view.shape.len() {
        fault!("shape {} cannot be broadcast to {} along those axes", show_dims(&view.shape), show_dims(&shape));
    }
    (0..).zip(kept).filter(|(_, kept)| !kept).try_for_each(|(axis, _)| view.unsqueeze(axis))?;
    view.expand(cx, &shape)?;
    give(cx, [view.finish()])
}
