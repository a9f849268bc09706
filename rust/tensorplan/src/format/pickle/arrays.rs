//! Recognises the calls with which numpy pickles arrays. Their elements lie in the pickle itself, and are decoded when
//! they are first needed.

use std::borrow::Cow;
use std::collections::HashMap;

use super::machine::{Id, Item, Pickle};
use super::tensors::{dims, malformed};
use crate::Limits;
use crate::error::{Result, bail, ensure};
use crate::ir::{DType, Storage, Tensor};

/// The storages made so far, by the item that holds their bytes.
#[derive(Default)]
pub(super) struct Arrays(HashMap<Id, Storage>);

/// The dtype that a call of `numpy.dtype` makes, or `None` for Python objects.
fn element_type(pickle: &Pickle, id: Id) -> Result<Option<DType>> {
    let Some(("numpy", "dtype", &[code, ..])) = pickle.call(id) else { return Err(malformed("dtype")) };
    let byte_order = pickle.state(id).and_then(|state| pickle.str(*pickle.sequence(state)?.get(1)?));
    ensure!(byte_order != Some(">"), Unsupported, "it is a big-endian numpy array");
    Ok(Some(match pickle.str(code) {
        Some("b1") => DType::Bool,
        Some("i1") => DType::Int8,
        Some("i2") => DType::Int16,
        Some("i4") => DType::Int32,
        Some("i8") => DType::Int64,
        Some("u1") => DType::UInt8,
        Some("u2") => DType::UInt16,
        Some("u4") => DType::UInt32,
        Some("u8") => DType::UInt64,
        Some("f2") => DType::Float16,
        Some("f4") => DType::Float32,
        Some("f8") => DType::Float64,
        Some("c8") => DType::Complex64,
        Some("c16") => DType::Complex128,
        Some("O4" | "O8") => return Ok(None),
        _ => bail!(Unsupported, "it is a numpy array of something other than plain numbers"),
    }))
}

impl Arrays {
    /// The array that a call into numpy makes, if it makes one of numbers.
    pub(super) fn get(&mut self, pickle: &Pickle, id: Id, limits: &Limits) -> Result<Option<Tensor>> {
        let state = pickle.state(id).and_then(|state| pickle.sequence(state));
        let (data, dtype, shape, order) = match (pickle.call(id), state) {
            (Some((_, "_reconstruct", _)), Some(&[_, shape, dtype, order, data])) => (data, dtype, shape, order),
            (Some((_, "_frombuffer", &[data, dtype, shape, order])), _) => (data, dtype, shape, order),
            (Some((_, name @ ("_reconstruct" | "_frombuffer"), _)), _) => {
                bail!(Unsupported, "it is a numpy array that {name} makes in an unknown way")
            }
            _ => return Ok(None),
        };
        let Some(dtype) = element_type(pickle, dtype)? else { return Ok(None) };
        let mut shape = dims(pickle, shape, "shape", limits)?;
        let storage = self.storage(pickle, data)?;
        let is_column_major = matches!(pickle.get(order), Item::Bool(true)) || pickle.str(order) == Some("F");
        if !is_column_major {
            return Tensor::dense(dtype, &shape, storage).map(Some);
        }
        shape.reverse();
        let mut strides = Tensor::dense(dtype, &shape, storage.clone())?.strides().to_vec();
        shape.reverse();
        strides.reverse();
        Tensor::new(dtype, &shape, &strides, 0, storage).map(Some)
    }

    /// Protocol 2, which `torch.save` uses, writes bytes as a text with one character for each, and none as `bytes()`.
    fn storage(&mut self, pickle: &Pickle, id: Id) -> Result<Storage> {
        let id = if let Some(("_codecs", "encode", &[text, ..])) = pickle.call(id) { text } else { id };
        if let Some(known) = self.0.get(&id) {
            return Ok(known.clone());
        }
        let storage = match (pickle.get(id), pickle.call(id)) {
            (Item::Bytes(bytes), _) => Storage::new(pickle.keep(bytes), None),
            (Item::Str(Cow::Borrowed(text)), _) => {
                let encoded = pickle.keep(text.as_bytes());
                Storage::deferred(text.chars().count() as u64, move || {
                    let text = String::from_utf8_lossy(&encoded);
                    text.chars().map(|character| u8::try_from(character).map_err(|_| malformed("bytes"))).collect()
                })
            }
            (_, Some((_, "bytes", []))) => Storage::new(Default::default(), None),
            _ => bail!(Unsupported, "it is a numpy array whose elements are not in the pickle as bytes"),
        };
        Ok(self.0.entry(id).or_insert(storage).clone())
    }
}
