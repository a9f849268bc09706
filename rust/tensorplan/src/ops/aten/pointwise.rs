//! Elementwise operators: operands broadcast, dtypes promote, and the result takes the operands' order of axes.

use super::args::*;
use super::dtypes::{self, floating, real, result_type};
use super::strides;
use crate::ir::{Arg, DType, Dims, Fact, MemoryFormat};
use crate::ops::{Context, Outcome, shared};

rules! {
    neg negative relu relu6 sign sgn ceil floor round special_round trunc fix frac bitwise_not nan_to_num gelu silu mish
    elu selu celu leaky_relu hardsigmoid hardswish hardshrink softshrink softplus threshold _conj_physical
        => |cx| apply(cx, &[0], Some);
    acos arccos acosh arccosh asin arcsin asinh arcsinh atan arctan atanh arctanh cos cosh sin sinh tan tanh sinc exp exp2
    expm1 log log10 log1p log2 logit sqrt rsqrt reciprocal sigmoid erf erfc erfinv lgamma digamma i0 deg2rad rad2deg
    special_airy_ai special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1 special_digamma special_entr
    special_erf special_erfc special_erfcx special_erfinv special_exp2 special_expit special_expm1 special_gammaln
    special_i0 special_i0e special_i1 special_i1e special_log1p special_log_ndtr special_logit special_modified_bessel_i0
    special_modified_bessel_i1 special_modified_bessel_k0 special_modified_bessel_k1 special_ndtr special_ndtri special_psi
    special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1 special_sinc special_spherical_bessel_j0
        => |cx| apply(cx, &[0], to_float);
    abs absolute => |cx| apply(cx, &[0], |dtype| Some(real(dtype)));
    angle => |cx| apply(cx, &[0], |dtype| Some(real(floating(dtype))));
    square => |cx| apply(cx, &[0], |dtype| Some(if dtype == DType::Bool { DType::Int64 } else { dtype }));
    isnan isinf isfinite isposinf isneginf isreal signbit logical_not => |cx| test(cx, &[0]);
    add sub subtract mul multiply remainder fmod floor_divide maximum minimum fmax fmin gcd lcm hypot nextafter heaviside
    logaddexp logaddexp2 bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift __and__ __or__ __xor__
    __lshift__ __rshift__ clamp_min clamp_max _add_relu _prelu_kernel sigmoid_backward tanh_backward gelu_backward
    silu_backward mish_backward hardsigmoid_backward hardswish_backward hardtanh_backward hardshrink_backward
    softshrink_backward softplus_backward logit_backward
        => binary;
    rsub threshold_backward leaky_relu_backward => |cx| apply(cx, &[1, 0], Some);
    native_dropout_backward => |cx| apply(cx, &[0, 1], to_float);
    elu_backward => |cx| apply(cx, &[0, 5], Some);
    true_divide atan2 arctan2 copysign xlogy special_xlogy special_xlog1py special_zeta igamma igammac special_gammainc
    special_gammaincc special_chebyshev_polynomial_t special_chebyshev_polynomial_u special_chebyshev_polynomial_v
    special_chebyshev_polynomial_w special_hermite_polynomial_h special_hermite_polynomial_he special_laguerre_polynomial_l
    special_legendre_polynomial_p special_shifted_chebyshev_polynomial_t special_shifted_chebyshev_polynomial_u
    special_shifted_chebyshev_polynomial_v special_shifted_chebyshev_polynomial_w
        => |cx| apply(cx, &[0, 1], to_float);
    div divide => |cx| apply(cx, &[0, 1], if cx.has("rounding_mode") { Some } else { to_float });
    pow => pow;
    float_power => |cx| apply(cx, &[0, 1], |dtype| Some(if dtype.is_complex() { DType::Complex128 } else { DType::Float64 }));
    complex polar => |cx| apply(cx, &[0, 1], dtypes::complex);
    polygamma special_polygamma => |cx| apply(cx, &[1], to_float);
    eq ne lt le gt ge not_equal less less_equal greater greater_equal logical_and logical_or logical_xor isclose
        => |cx| test(cx, &[0, 1]);
    addcmul addcdiv clamp clip => |cx| apply(cx, &[0, 1, 2], Some);
    lerp => |cx| broadcast(cx, &[0, 1, 2], cx.dtype(0));
    where => choose;
    masked_fill => masked_fill;
    hardtanh fill zero => |cx| like_first(cx, MemoryFormat::Preserve);
    rrelu rrelu_with_noise => randomised_relu;
    log_sigmoid => |cx| like_first(cx, MemoryFormat::Contiguous);
    prelu => prelu;
    frexp => frexp;
    fake_quantize_per_tensor_affine fake_quantize_per_channel_affine => |cx| like_first(cx, MemoryFormat::Preserve);
}

fn to_float(dtype: DType) -> Option<DType> {
    Some(floating(dtype))
}

/// The arguments at these positions that are given.
fn operands(cx: &Context, positions: &[usize]) -> Outcome<Facts> {
    let given =
        positions.iter().enumerate().filter(|&(index, &position)| index == 0 || !matches!(cx.arg(position), Arg::None));
    given.map(|(_, &position)| cx.fact(position)).collect()
}

/// The result of an elementwise operator on these operands.
pub(super) fn combined(cx: &mut Context, operands: &Facts, dtype: Option<DType>) -> Outcome<Fact> {
    let mut shape = Dims::new();
    for operand in operands.iter().filter(|operand| operand.kind != crate::ir::ValueKind::Scalar) {
        match operand.shape() {
            Some(own) if shape.is_empty() => shape = owned(own),
            Some(own) if *own != *shape => shape = shared::broadcast(cx, &shape, own)?,
            Some(_) => {}
            None => return Ok(Fact::unranked(dtype)),
        }
    }
    let strides = strides::elementwise(&shape, operands);
    Ok(strided(dtype, shape, strides))
}

fn broadcast(cx: &mut Context, positions: &[usize], dtype: Option<DType>) -> Outcome {
    let result = combined(cx, &operands(cx, positions)?, dtype)?;
    give(cx, [result])
}

/// `dtype` gives the result's from the promoted one.
fn apply(cx: &mut Context, positions: &[usize], dtype: fn(DType) -> Option<DType>) -> Outcome {
    let operands = operands(cx, positions)?;
    let result = combined(cx, &operands, result_type(&operands).and_then(dtype))?;
    give(cx, [result])
}

pub(super) fn binary(cx: &mut Context) -> Outcome {
    apply(cx, &[0, 1], Some)
}

fn test(cx: &mut Context, positions: &[usize]) -> Outcome {
    broadcast(cx, positions, Some(DType::Bool))
}

fn pow(cx: &mut Context) -> Outcome {
    if is_tensor(cx, 0) {
        return binary(cx);
    }
    let dtype = result_type(&operands(cx, &[0, 1])?);
    give(cx, [fresh(dtype, cx.shape(1)?)])
}

fn choose(cx: &mut Context) -> Outcome {
    if !cx.has(1) {
        return super::index::nonzero_columns(cx);
    }
    broadcast(cx, &[0, 1, 2], result_type(&operands(cx, &[1, 2])?))
}

fn masked_fill(cx: &mut Context) -> Outcome {
    let shape = shared::broadcast(cx, &cx.shape(0)?, &cx.shape(1)?)?;
    give(cx, [fresh(cx.dtype(0), shape)])
}

fn like_first(cx: &mut Context, format: MemoryFormat) -> Outcome {
    let input = cx.fact(0)?;
    give(cx, [strides::like(&input, input.dtype, format)?])
}

/// The weight is one number, or one for each channel.
fn prelu(cx: &mut Context) -> Outcome {
    let (input, weight) = (cx.fact(0)?, cx.fact(1)?);
    let mut shape = ones(dims(&input)?.len());
    if let Some(channels) = shape.get_mut(1) {
        *channels = weight.numel();
    }
    let result = combined(cx, &[input.clone(), fresh(input.dtype, shape).into()].into_iter().collect(), input.dtype)?;
    give(cx, [result])
}

fn randomised_relu(cx: &mut Context) -> Outcome {
    cx.effects.random = cx.flag("training")?;
    same_plain(cx)
}

fn frexp(cx: &mut Context) -> Outcome {
    let input = cx.fact(0)?;
    give(cx, [strides::cloned(&input)?, strides::like(&input, DType::Int32, MemoryFormat::Preserve)?])
}
