//! Operators that cut, join or pad along axes.

use smallvec::SmallVec;

use super::contents::{Array, count, fill, rearrange, room};
use super::support::{
    axis, check_length, check_parts, check_sizes, distinct_axes, divided, give, give_from_data, inputs_from, integers,
    listed, optional, unknown_dims, up_to,
};
use crate::error::err;
use crate::ir::Dims;
use crate::ops::{Context, Outcome, Stop, shared};
use crate::sym::Expr;

/// The first index and the length of a slice. The first is unknown where the runtimes differ.
fn span(cx: &mut Context, size: &Expr, start: &Expr, end: &Expr, step: &Expr) -> Outcome<(Expr, Expr)> {
    cx.require(step.differs(0), || "a slice has a step of 0".into())?;
    // ONNX Runtime reads either as "to the end", whichever way the slice goes.
    let open = *end == i64::MAX || *end == i64::from(i32::MAX);
    // No size tells a longer step from this one, and this one can be negated.
    let step = step.as_int().map_or_else(|| step.clone(), |step| Expr::int(step.clamp(-1 << 62, 1 << 62)));
    Ok(match step.gt(0).as_bool() {
        Some(true) => shared::slice(size, start, if open { size } else { end }, &step),
        Some(false) => {
            // How many elements lie at or before an index.
            let through = |index: &Expr, least: i64| match index.as_int() {
                Some(-1 | 0x3fff_ffff_ffff_ffff..) => size.clone(),
                Some(..-0x3fff_ffff_ffff_ffff) => size.min(least),
                _ => index.ge(0).select((index + 1).min(size), (index + size + 1).max(least).min(size)),
            };
            let first = through(start, 1);
            let length = |rest: Expr| (&first - rest).max(0).ceil_div(-&step);
            match open {
                true => (
                    Expr::UNKNOWN,
                    cx.disputed("a backward slice that ends at INT_MAX", &Expr::ZERO, &length(0.into())),
                ),
                false => (&first - 1, length(through(end, 0))),
            }
        }
        None => (Expr::UNKNOWN, Expr::UNKNOWN),
    })
}

pub(super) fn slice(cx: &mut Context) -> Outcome {
    let mut dims = cx.shape(0)?;
    let arguments = || -> Outcome<_> {
        let missing = || err!(Graph, "the starts or ends are missing");
        let (starts, ends) =
            (listed(cx, "starts", 1)?.ok_or_else(missing)?, listed(cx, "ends", 2)?.ok_or_else(missing)?);
        let axes = listed(cx, "axes", 3)?.unwrap_or_else(|| (0..starts.len()).map(Expr::count).collect());
        let steps = optional(cx, 4)?.unwrap_or_else(|| smallvec::smallvec![Expr::ONE; starts.len()]);
        for (what, list) in [("ends", &ends), ("axes", &axes), ("steps", &steps)] {
            check_length(what, list, starts.len())?;
        }
        Ok((distinct_axes(Some(&axes), dims.len())?, starts, ends, steps))
    };
    let (axes, starts, ends, steps) = match arguments() {
        Err(Stop::Unknown) => {
            cx.exact_if(Expr::bool(false));
            let bounded: Dims = dims.iter().map(|dim| up_to(cx, dim)).collect();
            return give(cx, 0, bounded);
        }
        other => other?,
    };
    let mut walks: SmallVec<[_; 4]> = smallvec::smallvec![Some((0, 1)); dims.len()];
    for (entry, &axis) in axes.iter().enumerate() {
        let (first, length) = span(cx, &dims[axis], &starts[entry], &ends[entry], &steps[entry])?;
        walks[axis] = first.as_int().zip(steps[entry].as_int());
        dims[axis] = if length.is_missing() || length.is_float() { up_to(cx, &dims[axis]) } else { length };
    }
    give(cx, 0, dims)?;
    rearrange(cx, 0, |source, index| {
        source.at(|axis| {
            let (first, step) = walks[axis]?;
            usize::try_from(first.checked_add(step.checked_mul(index[axis] as i64)?)?).ok()
        })
    })
}

pub(super) fn concat(cx: &mut Context) -> Outcome {
    let (parts, along) = (inputs_from(cx, 0)?, cx.int("axis")?);
    if let Some(result) = cx.results.first_mut() {
        result.dtype = parts.iter().find_map(|part| part.dtype);
    }
    let rank = parts.iter().find_map(|part| part.rank()).ok_or(Stop::Unknown)?;
    let along_axis = shared::axis(along, rank)?;
    let mut shapes: Vec<Dims> =
        parts.iter().map(|part| part.shape.clone().unwrap_or_else(|| unknown_dims(rank))).collect();
    // ONNX Runtime passes over an empty input whatever its other dims, and exporters rely on that.
    let adds_nothing = |dims: &Dims| dims.len() == rank && dims[along_axis] == 0;
    if shapes.iter().any(|dims| dims.iter().all(|dim| *dim != 0)) {
        shapes.retain(|dims| !adds_nothing(dims));
    }
    let dims = shared::concat(cx, &shapes, along)?;
    give(cx, 0, dims)?;
    if parts.iter().all(|part| part.contents.is_none()) {
        return Ok(());
    }
    let sizes = room(cx, 0)?;
    let arrays = parts
        .iter()
        .filter(|part| part.numel() != 0)
        .map(|part| Array::or_blank(cx, part))
        .collect::<Outcome<Vec<_>>>()?;
    let rows = if count(&sizes) == 0 { 0 } else { count(&sizes[..along_axis]) };
    let row = |row: usize| {
        arrays.iter().flat_map(move |array| {
            let length = array.elements.len() / rows;
            array.elements[row * length..][..length].iter().cloned()
        })
    };
    fill(cx, 0, (0..rows).flat_map(row))
}

/// The lengths of the parts that `size` is split into.
fn split_lengths(cx: &mut Context, size: &Expr) -> Outcome<Dims> {
    let parts = cx.results.len();
    let given = match listed(cx, "split", 1) {
        Err(Stop::Unknown) => Some(unknown_dims(parts)),
        other => other?.filter(|lengths| !lengths.is_empty()),
    };
    if let Some(lengths) = given {
        check_length("split", &lengths, parts)?;
        check_parts(cx, &lengths, size)?;
        return Ok(lengths
            .into_iter()
            .map(|length| if length.is_missing() { up_to(cx, size) } else { length })
            .collect());
    }
    let count = Expr::count(parts);
    if !cx.has("num_outputs") {
        return Ok(smallvec::smallvec![divided(cx, size, count)?; parts]);
    }
    let stated = cx.expr("num_outputs")?;
    cx.require(stated.equals(&count), || format!("num_outputs is {stated}, but the node has {parts} outputs"))?;
    let each = size.ceil_div(&count);
    let last = size - &each * (count - 1);
    cx.require(last.ge(0), || {
        format!("{size} cannot be split into {parts} parts: those of {each} leave {last} for the last")
    })?;
    Ok((1..=parts).map(|part| if part < parts { each.clone() } else { last.clone() }).collect())
}

pub(super) fn split(cx: &mut Context) -> Outcome {
    let mut dims = cx.shape(0)?;
    let along = axis(cx, 0, dims.len())?;
    let mut start = Some(0usize);
    for (part, length) in split_lengths(cx, &dims[along])?.into_iter().enumerate() {
        let step = length.as_int().and_then(|length| usize::try_from(length).ok());
        dims[along] = length;
        give(cx, part, dims.iter().cloned())?;
        rearrange(cx, part, |source, index| {
            source.at(|axis| if axis == along { start?.checked_add(index[axis]) } else { Some(index[axis]) })
        })?;
        start = start.zip(step).and_then(|(start, step)| start.checked_add(step));
    }
    Ok(())
}

pub(super) fn pad(cx: &mut Context) -> Outcome {
    let mut dims = cx.shape(0)?;
    give(cx, 0, unknown_dims(dims.len()))?;
    let axes = distinct_axes(optional(cx, 3)?.as_deref(), dims.len())?;
    let pads = listed(cx, "pads", 1)?.ok_or_else(|| err!(Graph, "the pads are missing"))?;
    check_length("pads", &pads, 2 * axes.len())?;
    let mut before: Dims = smallvec::smallvec![Expr::ZERO; dims.len()];
    for (entry, &axis) in axes.iter().enumerate() {
        dims[axis] = &dims[axis] + &pads[entry] + &pads[entry + axes.len()];
        before[axis] = pads[entry].clone();
    }
    check_sizes(cx, &dims)?;
    give_from_data(cx, dims)?;
    let before = integers(&before).ok_or(Stop::Unknown)?;
    let filler = match cx.text("mode") {
        None | Some("constant") if cx.has("value") => cx.expr("value")?,
        None | Some("constant") if cx.has(2) => cx.expr(2)?,
        None | Some("constant") => Expr::ZERO,
        _ => return Ok(()),
    };
    rearrange(cx, 0, |source, index| {
        let inner = |axis: usize| usize::try_from((index[axis] as i64).checked_sub(before[axis])?).ok();
        if source.place(inner).is_some() { source.at(inner) } else { filler.clone() }
    })
}

pub(super) fn center_crop_pad(cx: &mut Context) -> Outcome {
    let (mut dims, target) = (cx.shape(0)?, cx.exprs(1)?);
    let axes = distinct_axes(optional(cx, "axes")?.as_deref(), dims.len())?;
    check_length("shape", &target, axes.len())?;
    check_sizes(cx, &target)?;
    axes.into_iter().zip(target).for_each(|(axis, size)| dims[axis] = size);
    give(cx, 0, dims)
}
