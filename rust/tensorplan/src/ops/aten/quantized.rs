//! The `quantized_decomposed` operators, which hold quantised values in ordinary integer tensors.

use super::args::*;
use super::strides::like;
use crate::ir::DType::{self, Float32, Float64, Int64};
use crate::ir::MemoryFormat;
use crate::ops::{Context, Outcome};
use crate::sym::Expr;

rules! {
    quantize_per_tensor convert_element_type => |cx| per_tensor(cx, dtype_or(cx, "dtype", None));
    dequantize_per_tensor => |cx| per_tensor(cx, dtype_or(cx, "out_dtype", Float32));
    quantize_per_token quantize_per_channel quantize_per_channel_group => |cx| per_part(cx, dtype_or(cx, "dtype", None));
    dequantize_per_channel => |cx| per_part(cx, dtype_or(cx, "out_dtype", Float32));
    dequantize_per_token dequantize_per_channel_group => |cx| per_part(cx, dtype_or(cx, "output_dtype", Float32));
    fake_quant_per_channel => |cx| per_part(cx, cx.dtype(0));
    choose_qparams choose_qparams_symmetric => |cx| give(cx, [fresh(Float64, ones(1)), fresh(Int64, ones(1))]);
    choose_qparams_per_token => |cx| token_parameters(cx, None, None);
    choose_qparams_per_token_asymmetric _choose_qparams_per_token_asymmetric_impl
        => |cx| token_parameters(cx, Some(Float64), Some(Int64));
}

fn per_tensor(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    give(cx, [like(&*cx.fact(0)?, dtype, MemoryFormat::Preserve)?])
}

fn per_part(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    give(cx, [plain(dtype, cx.shape(0)?, &[cx.fact(0)?])])
}

/// A scale and a zero point for each row.
fn token_parameters(cx: &mut Context, scale: Option<DType>, zero_point: Option<DType>) -> Outcome {
    let shape = joined(split_last(&cx.shape(0)?, 1)?.0, &[Expr::ONE]);
    give(cx, [fresh(scale, shape.clone()), fresh(zero_point, shape)])
}
