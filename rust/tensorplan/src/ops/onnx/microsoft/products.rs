//! Matrix products that are fused with something else, or quantised.

use super::{SAME, agree, count, shaped, split_last};
use crate::error::err;
use crate::ir::{DType, Dims, Fact, show_dims};
use crate::ops::onnx::linear;
use crate::ops::onnx::row::Class::Plain;
use crate::ops::onnx::row::Type::{Is, Like, LikeOr, Open};
use crate::ops::onnx::row::{Row, row};
use crate::ops::onnx::support::dims;
use crate::ops::{Context, Outcome, shared};
use crate::sym::Expr;

pub(super) const ROWS: &[Row] = &[
    row("FusedMatMul FusedMatMulActivation TransposeMatMul GemmFastGelu DynamicQuantizeMatMul", Plain, SAME, matmul),
    row("MatMulIntegerToFloat", Plain, &[Like(2)], matmul),
    row("MatMulInteger16", Plain, &[Open], |cx| {
        let unsigned = cx.dtype(0).zip(cx.dtype(1)).map(|(a, b)| a.is_unsigned() && b.is_unsigned());
        cx.set(0, Fact::unranked(unsigned.map(|unsigned| if unsigned { DType::UInt32 } else { DType::Int32 })));
        matmul(cx)
    }),
    row("MatMulNBits", Plain, SAME, |cx| blocked(cx, "K", "N")),
    row("MatMulBnb4", Plain, SAME, |cx| {
        if cx.int_or("transB", 1)? == 0 { blocked(cx, "N", "K") } else { blocked(cx, "K", "N") }
    }),
    row("MatMulFpQ4", Plain, SAME, |cx| {
        let shape = shared::matmul(cx, &cx.shape(0)?, &cx.exprs(2)?)?;
        shaped(cx, 0, shape)
    }),
    row("SparseToDenseMatMul", Plain, &[Like(1)], |cx| {
        // The shape of a sparse input is not known, so the rows are left to the file's annotation.
        let ([rows, _], [_, columns]) = (matrix(cx, 0, "transA")?, matrix(cx, 1, "transB")?);
        shaped(cx, 0, [rows, columns])
    }),
    row("FusedGemm", Plain, SAME, linear::gemm),
    row("QGemm", Plain, &[LikeOr(8, &Is(DType::Float32))], quantized_gemm),
    row("CDist", Plain, SAME, |cx| {
        let ([rows, width], [columns, other]) = (dims(cx, 0)?, dims(cx, 1)?);
        agree(cx, "number of coordinates", &width, &other)?;
        shaped(cx, 0, [rows, columns])
    }),
];

/// An operand as it is multiplied. `batch` says that its rows come before its batch dims.
fn operand(cx: &Context, input: usize, batch: &str, transposed: &str) -> Outcome<Dims> {
    let mut shape = cx.shape(input)?;
    let rank = shape.len();
    if cx.flag(batch)? {
        if rank < 3 {
            return Err(err!(Shape, "{batch} is set, but shape {} has no batch dim", show_dims(&shape)).into());
        }
        shape[..rank - 1].rotate_left(1);
    }
    if cx.flag(transposed)? && rank > 1 {
        shape.swap(rank - 2, rank - 1);
    }
    Ok(shape)
}

fn matmul(cx: &mut Context) -> Outcome {
    let (a, b) = (operand(cx, 0, "transBatchA", "transA")?, operand(cx, 1, "transBatchB", "transB")?);
    let shape = shared::matmul(cx, &a, &b)?;
    shaped(cx, 0, shape)
}

/// A product with a weight that is stored in blocks, and whose sizes are attributes.
fn blocked(cx: &mut Context, inner: &str, outer: &str) -> Outcome {
    let (rows, width) = split_last(cx, 0)?;
    agree(cx, "inner size", &width, &count(cx, inner)?)?;
    shaped(cx, 0, rows.into_iter().chain([count(cx, outer)?]))
}

/// The rows and columns of a matrix as it is multiplied.
fn matrix(cx: &Context, input: usize, transposed: &str) -> Outcome<[Expr; 2]> {
    linear::transposed(cx, transposed, dims(cx, input)?)
}

fn quantized_gemm(cx: &mut Context) -> Outcome {
    let shape = shared::matmul(cx, &matrix(cx, 0, "transA")?, &matrix(cx, 3, "transB")?)?;
    shaped(cx, 0, shape)
}
