//! Fourier transforms and windows, and the operators on text.

use super::support::{at_least, check_sizes, dims, give, shaped, up_to};
use crate::error::err;
use crate::ir::Arg;
use crate::ops::{Context, Outcome, shared};
use crate::sym::Expr;

/// The bins of a real signal's spectrum that do not mirror others.
fn one_sided(length: &Expr) -> Expr {
    length.floor_div(2) + 1
}

pub(super) fn window(cx: &mut Context) -> Outcome {
    shaped(cx, 0, [cx.expr(0)?])
}

pub(super) fn mel_weight_matrix(cx: &mut Context) -> Outcome {
    let length = cx.expr(1)?;
    check_sizes(cx, std::slice::from_ref(&length))?;
    shaped(cx, 0, [one_sided(&length), cx.expr(0)?])
}

pub(super) fn dft(cx: &mut Context) -> Outcome {
    let mut dims = at_least(cx, 0, 2)?;
    let axis = if cx.op().version < 20 { cx.int_or("axis", 1)? } else { cx.int_or(2, -2)? };
    let (along, last) = (shared::axis(axis, dims.len())?, dims.len() - 1);
    if along == last {
        return Err(err!(Shape, "axis {axis} holds the real and imaginary parts, not a signal").into());
    }
    let (half, inverse) = (cx.flag("onesided")?, cx.flag("inverse")?);
    let length = match cx.has(1) {
        true => cx.expr(1)?,
        false if half && inverse => (&dims[along] - 1) * 2,
        false => dims[along].clone(),
    };
    dims[along] = if half && !inverse { one_sided(&length) } else { length };
    dims[last] = Expr::int(if half && inverse { 1 } else { 2 });
    shaped(cx, 0, dims)
}

pub(super) fn stft(cx: &mut Context) -> Outcome {
    let (signal, step) = (at_least(cx, 0, 2)?, cx.expr(1)?);
    let frame = match (cx.has(3), cx.has(2)) {
        (true, _) => cx.expr(3)?,
        (_, true) => dims::<1>(cx, 2)?[0].clone(),
        _ => signal[1].clone(),
    };
    cx.require(step.ge(1), || format!("frame_step is {step}, but must be at least 1"))?;
    cx.require(frame.le(&signal[1]), || format!("a frame of {frame} is longer than the signal of {}", signal[1]))?;
    let frames = (&signal[1] - &frame).floor_div(step) + 1;
    let bins = if cx.int_or("onesided", 1)? != 0 { one_sided(&frame) } else { frame };
    shaped(cx, 0, [signal[0].clone(), frames, bins, Expr::int(2)])
}

pub(super) fn string_normalizer(cx: &mut Context) -> Outcome {
    let mut dims = at_least(cx, 0, 1)?;
    let drops = matches!(cx.arg("stopwords"), Arg::List(words) if !words.is_empty());
    if let Some(words) = dims.last_mut().filter(|_| drops) {
        // With every word dropped, one empty string is left.
        *words = cx.data_dependent(1, words.max(1));
    }
    give(cx, 0, dims)
}

pub(super) fn string_split(cx: &mut Context) -> Outcome {
    let dims = cx.shape(0)?;
    let splits = cx.int_or("maxsplit", -1)?;
    let parts = up_to(cx, &if splits < 0 { Expr::UNKNOWN } else { Expr::int(splits) + 1 });
    give(cx, 1, dims.iter().cloned())?;
    give(cx, 0, dims.into_iter().chain([parts]))
}

pub(super) fn tf_idf_vectorizer(cx: &mut Context) -> Outcome {
    let mut dims = at_least(cx, 0, 1)?;
    dims.pop();
    dims.push(Expr::int(cx.ints("ngram_indexes")?.into_iter().max().unwrap_or(-1)) + 1);
    shaped(cx, 0, dims)
}
