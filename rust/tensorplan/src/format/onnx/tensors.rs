//! Tensors of the file. Raw bytes are used where they lie; typed fields and sparse tensors are decoded into the same
//! layout when first needed. Elements narrower than a byte stay packed.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::external::{External, Location};
use super::proto::{self, decode};
use crate::error::{Result, bail, ensure, err};
use crate::ir::{DType, Storage, Tensor, show_dims};
use crate::limits::Limits;
use crate::ops::onnx::dtype_of;

/// A tensor with the name that it has in the file.
pub(super) type Named = (Bytes, Arc<Tensor>);

pub(super) struct Tensors<'a> {
    file: &'a [u8],
    limits: Limits,
    external: External,
    pub warnings: Vec<String>,
}

impl<'a> Tensors<'a> {
    pub(super) fn new(file: &'a [u8], path: Option<&Path>, limits: &Limits) -> Self {
        Self { file, limits: *limits, external: External::beside(path), warnings: Vec::new() }
    }

    pub(super) fn dense(&mut self, message: &Bytes) -> Result<Named> {
        let header: proto::Tensor = decode(message)?;
        let tensor = self.read_dense(&header, message).map_err(|error| place(error, &header.name))?;
        Ok((header.name, Arc::new(tensor)))
    }

    fn read_dense(&mut self, header: &proto::Tensor, message: &Bytes) -> Result<Tensor> {
        let code = header.data_type;
        let dtype = dtype_of(code.into()).ok_or_else(|| err!(Unsupported, "its element type {code} is unknown"))?;
        ensure!(header.segment.is_none(), Unsupported, "it is stored in segments");
        let (count, length) = self.measure(dtype, &header.dims)?;
        let storage = if dtype == DType::String {
            let found = header.string_data.len();
            ensure!(found as u64 == count, Format, "it has {found} strings, but its shape needs {count}");
            Storage::new(join_strings(&header.string_data), None)
        } else if header.is_external() {
            self.external.storage(Location::of(header)?, length, &mut self.warnings)?
        } else if let Some(raw) = header.raw_data.as_ref().filter(|raw| !raw.is_empty()) {
            ensure!(raw.len() as u64 == length, Format, "it has {} bytes, but its shape needs {length}", raw.len());
            let inside = self.file.as_ptr_range().contains(&raw.as_ptr());
            Storage::new(raw.clone(), inside.then(|| (raw.as_ptr().addr() - self.file.as_ptr().addr()) as u64))
        } else if count == 0 {
            Storage::new(Bytes::new(), None)
        } else {
            self.typed(dtype, count, length, message)?
        };
        Tensor::dense(dtype, &header.dims, storage)
    }

    /// The number of elements and of bytes.
    fn measure(&self, dtype: DType, dims: &[i64]) -> Result<(u64, u64)> {
        self.limits.check_rank(dims.len())?;
        ensure!(dims.iter().all(|&dim| dim >= 0), Format, "its shape {} has a negative size", show_dims(dims));
        let count = dims.iter().try_fold(1_i64, |count, &dim| count.checked_mul(dim)).map(i64::unsigned_abs);
        let length = |count: u64| u64::try_from((u128::from(count) * u128::from(dtype.bits())).div_ceil(8)).ok();
        let both = count.and_then(|count| Some((count, length(count)?)));
        both.ok_or_else(|| err!(Overflow, "its shape {} overflows 64 bits", show_dims(dims)))
    }

    fn typed(&self, dtype: DType, count: u64, length: u64, message: &Bytes) -> Result<Storage> {
        let entries = match dtype.bits() {
            2 | 4 => length,
            _ if dtype.is_complex() => count.saturating_mul(2),
            _ => count,
        };
        // Every entry takes at least one byte of the file.
        if entries > message.len() as u64 {
            let empty = decode::<proto::TypedData>(message)?.encoded_len() == 0;
            ensure!(empty, Format, "it has fewer than the {entries} values that its shape needs");
            return Ok(Storage::absent("the file has its shape but none of its values"));
        }
        let message = message.clone();
        let limits = self.limits;
        Ok(Storage::deferred(length, move || {
            limits.check_inflated_bytes(length)?;
            let data: proto::TypedData = decode(&message)?;
            let width = if matches!(dtype.bits(), 2 | 4) { 8 } else { dtype.bits().into() };
            match dtype {
                DType::Float32 | DType::Complex64 => pack(data.float_data.into_iter().map(u64::from), entries, 32),
                DType::Float64 | DType::Complex128 => pack(data.double_data.into_iter(), entries, 64),
                DType::Int64 => pack(data.int64_data.into_iter().map(i64::cast_unsigned), entries, 64),
                DType::UInt32 | DType::UInt64 => pack(data.uint64_data.into_iter(), entries, width),
                _ => pack(data.int32_data.into_iter().map(|entry| entry.cast_unsigned().into()), entries, width),
            }
        }))
    }

    /// A sparse tensor, as the dense one that it stands for.
    pub(super) fn sparse(&mut self, message: &Bytes) -> Result<Named> {
        let sparse: proto::SparseTensor = decode(message)?;
        let (name, values) = self.dense(&sparse.values)?;
        let tensor = self.read_sparse(&sparse, values).map_err(|error| place(error, &name))?;
        Ok((name, Arc::new(tensor)))
    }

    fn read_sparse(&mut self, sparse: &proto::SparseTensor, values: Arc<Tensor>) -> Result<Tensor> {
        let dtype = values.dtype();
        let dims = sparse.dims.clone();
        let limits = self.limits;
        ensure!(dtype.bits() >= 8, Unsupported, "it is a sparse tensor of {dtype}");
        let (count, length) = self.measure(dtype, &dims)?;
        let &[stored] = values.shape() else { bail!(Format, "the values of a sparse tensor must have one dim") };
        let indices = if stored == 0 { None } else { Some(self.dense(&sparse.indices)?.1) };
        // An index is either one number into the flattened tensor, or one for each dim.
        let sizes = match indices.as_ref().map(|indices| (indices.dtype().is_integer(), indices.shape())) {
            None => Vec::new(),
            Some((true, &[rows])) if rows == stored => vec![count.cast_signed()],
            Some((true, &[rows, rank])) if rows == stored && rank > 0 && rank as usize == dims.len() => dims,
            Some(_) => bail!(Format, "its indices do not match its {stored} values"),
        };
        let storage = Storage::deferred(length, move || {
            limits.check_inflated_bytes(length)?;
            let mut dense = vec![0; length as usize];
            if let Some(indices) = &indices {
                scatter(&mut dense, &values, indices, &sizes)?;
            }
            Ok(dense.into())
        });
        Tensor::dense(dtype, &sparse.dims, storage)
    }
}

fn place(error: crate::Error, name: &[u8]) -> crate::Error {
    if name.is_empty() { error.at("a tensor") } else { error.at(format!("tensor {:?}", String::from_utf8_lossy(name))) }
}

/// Each string as its length in eight bytes, and then itself.
fn join_strings(strings: &[Bytes]) -> Bytes {
    strings.iter().flat_map(|string| (string.len() as u64).to_le_bytes().into_iter().chain(string.clone())).collect()
}

/// The low `width` bits of each entry, one after another.
fn pack(entries: impl ExactSizeIterator<Item = u64>, expected: u64, width: u32) -> Result<Bytes> {
    let found = entries.len();
    ensure!(found > 0, NoData, "the file has the tensor's shape but none of its values");
    ensure!(found as u64 == expected, Format, "the tensor has {found} values, but its shape needs {expected}");
    let mut bytes = Vec::with_capacity((found * width as usize).div_ceil(8));
    let mut pending = 0_u64;
    let mut bits = 0;
    for entry in entries {
        pending |= (entry & (u64::MAX >> (64 - width))) << bits;
        bits += width;
        bytes.extend(pending.to_le_bytes().into_iter().take(bits as usize / 8));
        (pending, bits) = (pending.checked_shr(bits / 8 * 8).unwrap_or(0), bits % 8);
    }
    bytes.extend((bits > 0).then_some(pending as u8));
    Ok(bytes.into())
}

fn scatter(dense: &mut [u8], values: &Tensor, indices: &Tensor, sizes: &[i64]) -> Result<()> {
    let width = usize::from(values.dtype().bits() / 8);
    let data = values.data()?;
    indices.data()?;
    let indices = indices.elements().ok_or_else(|| err!(Format, "a sparse tensor's indices cannot be read"))?;
    for (value, index) in data.chunks_exact(width).zip(indices.chunks_exact(sizes.len())) {
        let flat = index
            .iter()
            .zip(sizes)
            .try_fold(0, |flat: i64, (at, &size)| Some(flat * size + at.as_int().filter(|at| (0..size).contains(at))?));
        let slot = flat.and_then(|flat| dense.chunks_exact_mut(width).nth(flat as usize));
        slot.ok_or_else(|| err!(Format, "the index {} lies outside its sparse tensor", show_dims(index)))?
            .copy_from_slice(value);
    }
    Ok(())
}
