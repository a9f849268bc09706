//! Elements, between the form that the file stores and the IR's.

use bytes::Bytes;

use super::table::{Scalar, damaged};
use crate::error::{Result, ensure};
use crate::ir::{DType, Storage, Tensor};

/// The file has a count, an offset for each string and for the end, and then the strings. The IR has each after its length.
pub(super) fn strings(data: Bytes) -> Result<Storage> {
    let fault = || damaged("a tensor of strings has impossible offsets");
    let count = u32::decode(&data).unwrap_or(0) as usize;
    if count == 0 {
        return Ok(Storage::new(Bytes::new(), None));
    }
    let offsets =
        data.get(4..count.saturating_add(2).saturating_mul(4)).map(|words| data.slice_ref(words)).ok_or_else(fault)?;
    let offset = move |index: usize| u32::decode(&offsets[4 * index..]).unwrap_or(0) as usize;
    let size = data.get(offset(0)..offset(count)).ok_or_else(fault)?.len() + 8 * count;
    Ok(Storage::deferred(size as u64, move || {
        let mut all = Vec::with_capacity(size);
        for index in 0..count {
            let string = data.get(offset(index)..offset(index + 1)).ok_or_else(fault)?;
            all.extend((string.len() as u64).to_le_bytes());
            all.extend(string);
        }
        Ok(all.into())
    }))
}

/// A weight's elements in row-major order, whatever its strides are.
pub(super) fn row_major(weight: &Tensor) -> Result<Bytes> {
    let dtype = weight.dtype();
    ensure!(dtype != DType::String, Unsupported, "a new tensor of strings cannot be written");
    let data = weight.data()?;
    let mut axes: Vec<(usize, usize)> =
        weight.shape().iter().zip(weight.strides()).map(|(&size, &stride)| (size as usize, stride as usize)).collect();
    let mut run = 1;
    while let Some((size, _)) = axes.pop_if(|&mut (size, stride)| size == 1 || stride == run) {
        run *= size;
    }
    if weight.numel() == 0 || (axes.is_empty() && (dtype.bits() >= 8 || weight.offset() == 0)) {
        return Ok(data);
    }
    ensure!(dtype.bits() >= 8, Unsupported, "a strided tensor of {dtype} cannot be written");
    let width = usize::from(dtype.bits() / 8);
    ensure!(weight.numel().saturating_mul(width as u64) < 1 << 30, Unsupported, "it is too large for a TFLite file");
    let mut starts = vec![0];
    for (size, stride) in axes {
        starts = starts.iter().flat_map(|start| (0..size).map(move |index| start + index * stride)).collect();
    }
    Ok(starts.iter().flat_map(|start| &data[start * width..(start + run) * width]).copied().collect())
}
