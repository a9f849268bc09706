//! A tensor of a file: a dtype, shape and strides over a storage. Making one checks that it lies within the storage,
//! and reads nothing.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use smallvec::SmallVec;

use super::{DType, layout, show_dims};
use crate::error::{Result, ensure, err};
use crate::sym::Expr;

type Loader = Box<dyn Fn() -> Result<Bytes> + Send + Sync>;

enum Source {
    Ready(Bytes),
    Deferred(Loader, OnceLock<Bytes>),
    /// Why there are no bytes.
    Absent(Box<str>),
}

struct Blob {
    source: Source,
    len: u64,
    file_offset: Option<u64>,
}

/// The bytes behind one or more tensors. Clones are the same storage, which is how tied weights are known.
#[derive(Clone)]
pub(crate) struct Storage(Arc<Blob>);

impl Storage {
    /// Bytes that are at hand, with their place in the model's file if they lie there as they are.
    pub(crate) fn new(bytes: Bytes, file_offset: Option<u64>) -> Self {
        Self(Arc::new(Blob { len: bytes.len() as u64, source: Source::Ready(bytes), file_offset }))
    }

    /// `len` bytes that are decoded, inflated or mapped when first needed.
    pub(crate) fn deferred(len: u64, load: impl Fn() -> Result<Bytes> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Blob { source: Source::Deferred(Box::new(load), OnceLock::new()), len, file_offset: None }))
    }

    /// No bytes, as for a meta tensor. It is tied to nothing, and any view of it is in bounds.
    pub(crate) fn absent(why: impl Into<Box<str>>) -> Self {
        Self(Arc::new(Blob { source: Source::Absent(why.into()), len: 0, file_offset: None }))
    }

    pub(crate) fn len(&self) -> u64 {
        self.0.len
    }

    fn is_absent(&self) -> bool {
        matches!(self.0.source, Source::Absent(_))
    }

    pub(crate) fn bytes(&self) -> Result<Bytes> {
        match &self.0.source {
            Source::Ready(bytes) => Ok(bytes.clone()),
            Source::Absent(why) => Err(err!(NoData, "{why}")),
            Source::Deferred(load, loaded) => {
                let bytes = loaded.get().cloned().map_or_else(load, Ok)?;
                ensure!(
                    bytes.len() as u64 == self.len(),
                    Format,
                    "the data has {} bytes, not {}",
                    bytes.len(),
                    self.len()
                );
                Ok(loaded.get_or_init(|| bytes).clone())
            }
        }
    }
}

/// A weight or constant: where its elements are, without having read them.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Box<[i64]>,
    strides: Box<[i64]>,
    offset: i64,
    span: Range<u64>,
    storage: Storage,
    /// The tensors inside it, at any depth, if a graph takes them as one input with it.
    parts: Box<[Arc<Tensor>]>,
}

impl Tensor {
    /// Strides and offset count elements. Elements narrower than a byte are packed, low bits first.
    pub(crate) fn new(dtype: DType, shape: &[i64], strides: &[i64], offset: i64, storage: Storage) -> Result<Self> {
        let shown =
            || format!("a tensor of shape {}, strides {} and offset {offset}", show_dims(shape), show_dims(strides));
        let valid = shape.len() == strides.len() && shape.iter().chain(strides).chain([&offset]).all(|&n| n >= 0);
        ensure!(valid, Format, "{} is impossible", shown());
        let bytes = |elements: Option<i64>| match dtype {
            DType::String => Ok(0),
            _ => elements
                .and_then(|elements| layout::bytes_of(&elements.into(), dtype).as_int())
                .map(i64::unsigned_abs)
                .ok_or_else(|| err!(Overflow, "{} overflows 64 bits", shown())),
        };
        let numel = shape.iter().try_fold(1_i64, |count, &size| count.checked_mul(size));
        let reach = |last: i64, (size, stride): (&i64, &i64)| last.checked_add((size - 1).checked_mul(*stride)?);
        let end = shape.iter().zip(strides).try_fold(offset, reach).and_then(|last| last.checked_add(1));
        let span = if bytes(numel)? == 0 { 0..0 } else { bytes(Some(offset))?..bytes(end)? };
        let inside = storage.is_absent() || span.end <= storage.len();
        ensure!(inside, Format, "{} needs {} bytes, but its storage has {}", shown(), span.end, storage.len());
        Ok(Self { dtype, shape: shape.into(), strides: strides.into(), offset, span, storage, parts: Box::default() })
    }

    /// A tensor subclass, or a sparse or quantized tensor. It has no bytes but those of the tensors inside it.
    pub(crate) fn into_wrapper(self) -> Self {
        Self { span: 0..0, ..self }
    }

    pub(crate) fn with_parts(self, parts: Box<[Arc<Self>]>) -> Self {
        Self { parts, ..self }
    }

    pub(crate) fn parts(&self) -> &[Arc<Self>] {
        &self.parts
    }

    /// A row-major tensor at the start of its storage.
    pub(crate) fn dense(dtype: DType, shape: &[i64], storage: Storage) -> Result<Self> {
        let strides = row_major(shape)
            .ok_or_else(|| err!(Overflow, "a tensor of shape {} overflows 64 bits", show_dims(shape)))?;
        Self::new(dtype, shape, &strides, 0, storage)
    }

    /// A row-major tensor of these little-endian bytes, which it keeps and does not copy.
    ///
    /// # Errors
    /// If they are too few for the shape.
    pub fn from_bytes(dtype: DType, shape: &[i64], bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        Self::dense(dtype, shape, Storage::new(Bytes::from_owner(bytes), None))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dim.
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    /// The distance between neighbours in each dim, in elements.
    pub fn strides(&self) -> &[i64] {
        &self.strides
    }

    /// Where it starts in its storage, in elements.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The number of elements.
    pub fn numel(&self) -> u64 {
        self.shape.iter().fold(1, |count, size| count.saturating_mul(size.unsigned_abs()))
    }

    /// The bytes of its storage from its first element to the end of its last. A tensor subclass, or a sparse or quantized
    /// tensor, has none: its bytes are those of the weights that are named below it.
    pub fn byte_range(&self) -> Range<u64> {
        self.span.clone()
    }

    /// The same bytes counted from the start of the model's file, if they lie there as they are.
    pub fn file_range(&self) -> Option<Range<u64>> {
        self.storage.0.file_offset.map(|start| start + self.span.start..start + self.span.end)
    }

    /// Whether the file has its elements. A meta tensor has none.
    pub fn has_data(&self) -> bool {
        !self.storage.is_absent()
    }

    /// Whether the two are views of one storage, as tied weights are.
    pub fn shares_storage(&self, other: &Self) -> bool {
        self.storage_key().is_some() && self.storage_key() == other.storage_key()
    }

    /// Equal for tensors that share bytes. It is an address: never let it decide an order.
    pub(crate) fn storage_key(&self) -> Option<usize> {
        (self.storage.len() > 0).then(|| Arc::as_ptr(&self.storage.0).addr())
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The bytes of [`Self::byte_range`], little-endian, without a copy. They keep the file's map alive.
    ///
    /// # Errors
    /// If the file has no data for it, or data that is stored apart or encoded cannot be read.
    pub fn data(&self) -> Result<Bytes> {
        Ok(self.storage.bytes()?.slice(self.span.start as usize..self.span.end as usize))
    }

    /// The elements of a row-major tensor of a plain dtype, as numbers.
    pub(crate) fn elements(&self) -> Option<Arc<[Expr]>> {
        let width = usize::from(self.dtype.bits() / 8);
        let mut axes = self.shape.iter().zip(&self.strides).zip(row_major(&self.shape)?);
        if width == 0 || axes.any(|((&size, &stride), dense)| size > 1 && stride != dense) {
            return None;
        }
        self.data().ok()?.chunks_exact(width).map(|bytes| decode(self.dtype, bytes)).collect()
    }
}

/// [`layout::contiguous_strides`] on plain numbers, unless they overflow.
fn row_major(shape: &[i64]) -> Option<SmallVec<[i64; 4]>> {
    let mut strides: SmallVec<[i64; 4]> = SmallVec::from_elem(1_i64, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].checked_mul(shape[axis].max(1))?;
    }
    Some(strides)
}

fn decode(dtype: DType, bytes: &[u8]) -> Option<Expr> {
    let mut wide = [0; 8];
    wide.get_mut(..bytes.len())?.copy_from_slice(bytes);
    let (bits, spare) = (u64::from_le_bytes(wide), 64 - u32::from(dtype.bits()));
    Some(match dtype {
        DType::Bool => Expr::bool(bits != 0),
        DType::Float64 => Expr::float(f64::from_bits(bits)),
        DType::Float32 => Expr::float(f32::from_bits(bits as u32).into()),
        DType::BFloat16 => Expr::float(f32::from_bits((bits as u32) << 16).into()),
        DType::Float16 => {
            let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
            let size = match exponent {
                0 => fraction * 2f64.powi(-24),
                31 if fraction == 0.0 => f64::INFINITY,
                31 => f64::NAN,
                _ => (fraction + 1024.0) * 2f64.powi(exponent - 25),
            };
            Expr::float(if bits >> 15 == 1 { -size } else { size })
        }
        _ if dtype.is_unsigned() => i64::try_from(bits).map_or(Expr::UNKNOWN, Expr::int),
        _ if dtype.is_integer() => Expr::int(((bits << spare) as i64) >> spare),
        _ => return None,
    })
}

/// The same view of the same storage. Elements are not compared.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage.0, &other.storage.0)
            && (self.dtype, &self.shape, &self.strides, self.offset)
                == (other.dtype, &other.shape, &other.strides, other.offset)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}{:?})", self.dtype, self.shape)
    }
}
