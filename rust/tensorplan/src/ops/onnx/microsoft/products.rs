//! Matrix products that are fused with something else, or quantised.

use super::{Row, agree, dims, positive, shaped, split_last, typed, typed_as};
use crate::error::err;
use crate::ir::{DType, Dims, show_dims};
use crate::ops::{Context, Outcome, shared};

pub(super) const ROWS: &[Row] = &[
    ("FusedMatMul FusedMatMulActivation TransposeMatMul GemmFastGelu DynamicQuantizeMatMul", |cx| {
        matmul(cx, cx.dtype(0))
    }),
    ("MatMulIntegerToFloat", |cx| matmul(cx, cx.dtype(2))),
    ("MatMulInteger16", |cx| {
        let unsigned = cx.dtype(0).zip(cx.dtype(1)).map(|(a, b)| a.is_unsigned() && b.is_unsigned());
        matmul(cx, unsigned.map(|unsigned| if unsigned { DType::UInt32 } else { DType::Int32 }))
    }),
    ("MatMulNBits", |cx| blocked(cx, "K", "N")),
    ("MatMulBnb4", |cx| if cx.int_or("transB", 1)? == 0 { blocked(cx, "N", "K") } else { blocked(cx, "K", "N") }),
    ("FusedGemm", |cx| gemm(cx, 1, cx.dtype(0))),
    ("QGemm", |cx| gemm(cx, 3, if cx.has(8) { cx.dtype(8) } else { Some(DType::Float32) })),
    ("CDist", |cx| {
        typed_as(cx, 0);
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

fn matmul(cx: &mut Context, dtype: Option<DType>) -> Outcome {
    typed(cx, dtype);
    let (a, b) = (operand(cx, 0, "transBatchA", "transA")?, operand(cx, 1, "transBatchB", "transB")?);
    let shape = shared::matmul(cx, &a, &b)?;
    shaped(cx, 0, shape)
}

/// A product with a weight that is stored in blocks, and whose sizes are attributes.
fn blocked(cx: &mut Context, inner: &str, outer: &str) -> Outcome {
    typed_as(cx, 0);
    let (rows, width) = split_last(cx, 0)?;
    agree(cx, "inner size", &width, &positive(cx, inner)?)?;
    shaped(cx, 0, rows.into_iter().chain([positive(cx, outer)?]))
}

fn gemm(cx: &mut Context, second: usize, dtype: Option<DType>) -> Outcome {
    typed(cx, dtype);
    let (mut a, mut b) = (dims::<2>(cx, 0)?, dims::<2>(cx, second)?);
    a.rotate_left(cx.flag("transA")?.into());
    b.rotate_left(cx.flag("transB")?.into());
    let shape = shared::matmul(cx, &a, &b)?;
    shaped(cx, 0, shape)
}
