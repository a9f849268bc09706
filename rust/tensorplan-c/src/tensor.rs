//! Weights and constants. Their bytes are touched only by `tp_tensor_data`, and are then held as long as the model.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use tensorplan::{Bytes, DType, ErrorKind, Tensor};

use crate::boundary::{Text, answer, cached, fail, given, span, utf8};
use crate::status::tp_status;

/// A weight or constant of the file. Always borrowed from the model.
pub struct tp_tensor {
    tensor: Tensor,
    dtype: Text,
    data: OnceLock<Bytes>,
}

impl tp_tensor {
    pub(crate) fn new(tensor: &Tensor) -> Box<Self> {
        Box::new(Self { tensor: tensor.clone(), dtype: Text::new(tensor.dtype()), data: OnceLock::new() })
    }
}

/// The bits in one element of a dtype such as "bfloat16"; 0 for "string".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tp_dtype_bits(dtype: *const c_char, bits: Option<&mut MaybeUninit<i32>>) -> tp_status {
    // SAFETY: the header's rule for text.
    answer(bits, || Ok(unsafe { utf8(dtype, "dtype") }?.parse::<DType>()?.bits().into()))
}

/// Its element type, by numpy's name, such as "float32". Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_tensor_dtype(
    tensor: Option<&tp_tensor>,
    dtype: Option<&mut MaybeUninit<*const c_char>>,
) -> tp_status {
    answer(dtype, || given(tensor, "tensor")?.dtype.pointer())
}

/// The size of each dim. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_tensor_shape(
    tensor: Option<&tp_tensor>,
    dims: Option<&mut MaybeUninit<*const i64>>,
    rank: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((dims, rank), || Ok(span(given(tensor, "tensor")?.tensor.shape())))
}

/// The stride of each dim, in elements. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_tensor_strides(
    tensor: Option<&tp_tensor>,
    strides: Option<&mut MaybeUninit<*const i64>>,
    rank: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((strides, rank), || Ok(span(given(tensor, "tensor")?.tensor.strides())))
}

/// Its bytes from its first element to the end of its last: little-endian, read-only, and aligned only as the file
/// has them. TP_ERROR_NO_DATA if the file has none. Borrowed from the model.
#[unsafe(no_mangle)]
pub extern "C" fn tp_tensor_data(
    tensor: Option<&tp_tensor>,
    data: Option<&mut MaybeUninit<*const c_void>>,
    size: Option<&mut MaybeUninit<usize>>,
) -> tp_status {
    answer((data, size), || {
        let tensor = given(tensor, "tensor")?;
        if tensor.tensor.dtype() == DType::String {
            return fail(ErrorKind::Unsupported, "a tensor of strings has no elements of a fixed size");
        }
        let (data, size) = span(cached(&tensor.data, || tensor.tensor.data())?);
        Ok((data.cast(), size))
    })
}

/// Where those bytes are in the model's file. TP_ERROR_NO_DATA if they do not lie there as they are.
#[unsafe(no_mangle)]
pub extern "C" fn tp_tensor_file_range(
    tensor: Option<&tp_tensor>,
    offset: Option<&mut MaybeUninit<u64>>,
    size: Option<&mut MaybeUninit<u64>>,
) -> tp_status {
    answer((offset, size), || match given(tensor, "tensor")?.tensor.file_range() {
        Some(range) => Ok((range.start, range.end - range.start)),
        None => fail(ErrorKind::NoData, "the tensor's bytes do not lie in the model's file as they are"),
    })
}

/// Where its first element is in its storage, in elements.
#[unsafe(no_mangle)]
pub extern "C" fn tp_tensor_storage_offset(
    tensor: Option<&tp_tensor>,
    offset: Option<&mut MaybeUninit<i64>>,
) -> tp_status {
    answer(offset, || Ok(given(tensor, "tensor")?.tensor.offset()))
}

/// 1 if the two lie in one storage, as tied weights do, and else 0.
#[unsafe(no_mangle)]
pub extern "C" fn tp_tensor_shares_storage(
    tensor: Option<&tp_tensor>,
    other: Option<&tp_tensor>,
    shares: Option<&mut MaybeUninit<i32>>,
) -> tp_status {
    answer(shares, || Ok(given(tensor, "tensor")?.tensor.shares_storage(&given(other, "other")?.tensor).into()))
}
