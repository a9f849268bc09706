//! The numbers by which ONNX names element types (`TensorProto.DataType`).

use crate::ir::DType;

/// The types of codes 1 and up.
const BY_CODE: [DType; 28] = {
    use DType::*;
    [
        Float32,
        UInt8,
        Int8,
        UInt16,
        Int16,
        Int32,
        Int64,
        String,
        Bool,
        Float16,
        Float64,
        UInt32,
        UInt64,
        Complex64,
        Complex128,
        BFloat16,
        Float8E4M3Fn,
        Float8E4M3Fnuz,
        Float8E5M2,
        Float8E5M2Fnuz,
        UInt4,
        Int4,
        Float4E2M1Fn,
        Float8E8M0Fnu,
        UInt2,
        Int2,
        Float6E2M3Fn,
        Float6E3M2Fn,
    ]
};

pub(crate) fn dtype_of(code: i64) -> Option<DType> {
    BY_CODE.get(usize::try_from(code).ok()?.checked_sub(1)?).copied()
}

/// `None` for a type that ONNX does not have.
pub(crate) fn code_of(dtype: DType) -> Option<i64> {
    (1..).zip(BY_CODE).find_map(|(code, listed)| (listed == dtype).then_some(code))
}
