//! Normalisation layers and losses, with their gradients.

use super::args::*;
use super::dtypes::{floating, real, result_type};
use super::pointwise;
use super::strides::{self, formatted, is_contiguous, suggested_format};
use crate::ir::{DType, Dims, Fact, MemoryFormat, show_dims};
use crate::ops::{Context, Outcome, shared};
use crate::sym::Expr;

rules! {
    batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional
        => |cx| batch_norm(cx, cx.flag("training")?);
    _native_batch_norm_legit_no_training _batch_norm_no_update => |cx| batch_norm(cx, false);
    // It copies its running statistics back even when it has not changed them, so its writes are never narrowed.
    instance_norm => same_contiguous;
    layer_norm native_layer_norm => layer_norm;
    rms_norm => |cx| normalised_axes(cx).and_then(|_| same_plain(cx));
    group_norm native_group_norm => group_norm;
    _weight_norm renorm => same_plain;
    native_batch_norm_backward native_group_norm_backward => |cx| gradients(cx, 1..2);
    native_layer_norm_backward => layer_norm_backward;
    mse_loss l1_loss smooth_l1_loss huber_loss kl_div => loss;
    binary_cross_entropy binary_cross_entropy_with_logits soft_margin_loss hinge_embedding_loss poisson_nll_loss => plain_loss;
    nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward cross_entropy_loss => class_loss;
    mse_loss_backward smooth_l1_loss_backward huber_loss_backward nll_loss_backward nll_loss2d_backward
    binary_cross_entropy_backward soft_margin_loss_backward
        => |cx| give(cx, [plain(cx.dtype(1), cx.shape(1)?, &[cx.fact(1)?])]);
}

/// The dtype of saved statistics. For half-precision input it depends on the device and on the parameters.
fn statistics_dtype(input: &Fact) -> Option<DType> {
    input.dtype.filter(|dtype| dtype.bits() >= 32)
}

fn channels(input: &Fact) -> Outcome<&Expr> {
    let shape = dims(input)?;
    let Some(channels) = shape.get(1) else { fault!("shape {} has no channels", show_dims(shape)) };
    Ok(channels)
}

/// Requires that each of these arguments that is given has that shape.
fn parameters_fit(cx: &mut Context, keys: &[&str], shape: &[Expr]) -> Outcome {
    for &key in keys {
        if let Some(parameter) =
            cx.fact_of(cx.arg(key)).filter(|parameter| parameter.shape().is_some_and(|own| own != shape))
        {
            let count = parameter.numel().equals(shape.iter().product::<Expr>());
            cx.require(count, || format!("{key} is {parameter}, but must have shape {}", show_dims(shape)))?;
        }
    }
    Ok(())
}

fn batch_norm(cx: &mut Context, is_training: bool) -> Outcome {
    cx.effects.elementwise = !is_training && !cx.has("out");
    if cx.effects.elementwise {
        cx.effects.writes.clear();
    }
    let input = cx.fact(0)?;
    if input.rank() == Some(1) && input.numel() == 0 {
        return same_contiguous(cx);
    }
    let channels = owned(std::slice::from_ref(channels(&input)?));
    parameters_fit(cx, &["weight", "bias", "running_mean", "running_var"], &channels)?;
    let formats = [MemoryFormat::Contiguous, MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d];
    let format =
        formats.into_iter().find(|&format| is_contiguous(&input, format) == 1).or_else(|| suggested_format(&input));
    cx.set(0, formatted(input.dtype, owned(dims(&input)?), format)?);
    if cx.results.len() > 1 {
        // Outside training nothing is saved, and the CPU gives empty tensors where other devices give unused ones.
        let is_empty = !is_training && recorded(cx, 1).is_none_or(|saved| saved.numel() == 0);
        let saved = fresh(statistics_dtype(&input), if is_empty { owned(&[Expr::ZERO]) } else { channels });
        cx.set(1, saved.clone());
        cx.set(2, saved);
    }
    if cx.results.len() == 5 {
        cx.set(3, strides::cloned(&*cx.fact("running_mean")?)?);
        cx.set(4, strides::cloned(&*cx.fact("running_var")?)?);
    }
    Ok(())
}

/// The dims that are kept apart, and those that are normalised together.
fn normalised_axes(cx: &mut Context) -> Outcome<(Dims, Dims)> {
    let (from, wanted) = (cx.shape("input")?, cx.exprs("normalized_shape")?);
    let (outer, inner) = split_last(&from, wanted.len())?;
    for (own, other) in inner.iter().zip(&wanted) {
        shared::same_dim(cx, own, other, [&from, &wanted])?;
    }
    parameters_fit(cx, &["weight", "bias"], &wanted)?;
    Ok((owned(outer), wanted))
}

fn layer_norm(cx: &mut Context) -> Outcome {
    let (outer, inner) = normalised_axes(cx)?;
    if cx.results.len() > 1 {
        let saved = fresh(statistics_dtype(&*cx.fact(0)?), joined(&outer, &ones(inner.len())));
        cx.results.fill(saved);
    }
    same_contiguous(cx)
}

fn layer_norm_backward(cx: &mut Context) -> Outcome {
    let (outer, inner) = normalised_axes(cx)?;
    gradients(cx, outer.len()..outer.len() + inner.len())?;
    give(cx, [fresh(cx.dtype("input"), cx.shape("input")?)])
}

fn group_norm(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let (groups, channels) =
        (at_least(cx, if cx.has("group") { "group" } else { "num_groups" }, 1)?, channels(&input)?);
    cx.require(channels.modulo(&groups).equals(0), || format!("{channels} channels do not make {groups} groups"))?;
    parameters_fit(cx, &["weight", "bias"], std::slice::from_ref(channels))?;
    let shape = owned(dims(&input)?);
    cx.results.fill(fresh(statistics_dtype(&input), joined(&shape[..1], &[groups])));
    give(cx, [formatted(input.dtype, shape, suggested_format(&input))?])
}

/// The gradients of a layer's input, weight and bias. The last two span these axes of the input.
fn gradients(cx: &mut Context, axes: std::ops::Range<usize>) -> Outcome {
    let input = cx.fact("input")?;
    let shape = dims(&input)?;
    let Some(spanned) = shape.get(axes) else { fault!("shape {} has no channels", show_dims(shape)) };
    let dtype = if cx.has("weight") { cx.dtype("weight") } else { statistics_dtype(&input) };
    cx.results.fill(fresh(dtype, owned(spanned)));
    give(cx, [plain(input.dtype, owned(shape), &[&cx.fact(0)?, &input])])
}

/// A loss for each element, or one number unless the reduction is "none".
fn reduced(cx: &mut Context, each: Fact) -> Outcome {
    let total = fresh(each.dtype, Dims::new());
    give(cx, [if cx.flag("reduction")? { total.clone() } else { each }, total])
}

fn loss(cx: &mut Context) -> Outcome {
    let inputs: Facts = [cx.fact(0)?, cx.fact(1)?].into_iter().collect();
    let each = pointwise::combined(cx, &inputs, result_type(&inputs).map(real))?;
    reduced(cx, each)
}

fn plain_loss(cx: &mut Context) -> Outcome {
    let inputs = [cx.fact(0)?, cx.fact(1)?];
    let shape = shared::broadcast(cx, dims(&inputs[0])?, dims(&inputs[1])?)?;
    reduced(cx, plain(inputs[0].dtype.map(floating).filter(|_| inputs[0].dtype == inputs[1].dtype), shape, &inputs))
}

fn class_loss(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    let mut shape = owned(dims(&input)?);
    split_last(&shape, 1)?;
    shape.remove(usize::from(shape.len() > 1));
    reduced(cx, fresh(input.dtype, shape))
}
