//! Recognises the calls with which PyTorch pickles tensors, and finds their storages without reading them.
//!
//! A tensor that is not a plain strided one has no data of its own; the plain tensors inside it are its parts.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::Entries;
use super::arrays::Arrays;
use super::machine::{Id, Item, Pickle};
use crate::Limits;
use crate::error::{Error, Result, bail, ensure, err};
use crate::ir::{DType, Storage, Tensor};

/// A parameter of a subclass around a sparse tensor is as deep as PyTorch goes.
const MAX_WRAPPERS: u32 = 8;

/// Why a wrapper has no data.
pub(crate) const IN_PARTS: &str = "it is a tensor subclass, whose data is in the weights named below it";

#[derive(Clone)]
pub(crate) struct Found {
    pub tensor: Arc<Tensor>,
    pub is_parameter: bool,
    pub parts: Vec<(&'static str, Arc<Tensor>)>,
    /// The attributes of a subclass, which may hold more tensors.
    pub state: Option<Id>,
}

impl From<Tensor> for Found {
    fn from(tensor: Tensor) -> Self {
        Self { tensor: Arc::new(tensor), is_parameter: false, parts: Vec::new(), state: None }
    }
}

/// The tensors of one pickle. Each is made once, and those with one storage key share a storage.
pub(crate) struct Tensors<'a> {
    pub pickle: &'a Pickle<'a>,
    entries: &'a dyn Entries,
    folder: &'a str,
    limits: Limits,
    storages: HashMap<&'a str, Storage>,
    arrays: Arrays,
    found: HashMap<Id, Rc<Found>>,
    /// Bytes that were looked at, since one long string or dict can serve many tensors.
    bytes_seen: u64,
}

pub(super) fn malformed(what: &str) -> Error {
    err!(Format, "a tensor has no valid {what}")
}

pub(super) fn dims(pickle: &Pickle, id: Id, what: &str, limits: &Limits) -> Result<Vec<i64>> {
    let id = if let Some(("torch", "Size", [inner])) = pickle.call(id) { *inner } else { id };
    let dims = pickle.sequence(id).ok_or_else(|| malformed(what))?;
    limits.check_rank(dims.len())?;
    dims.iter().map(|&dim| pickle.int(dim).ok_or_else(|| malformed(what))).collect()
}

fn unknown_dtype(name: &str) -> Error {
    err!(
        Unsupported,
        "its dtype, {}, is not one that numpy or ml_dtypes has",
        name.chars().take(40).collect::<String>()
    )
}

/// The dtype of the elements of a class such as `FloatStorage`. A quantized one is its integers.
fn storage_dtype(class: &str) -> Result<DType> {
    Ok(match class.strip_suffix("Storage").filter(|name| name.len() < 40).ok_or_else(|| malformed("storage"))? {
        "Float" => DType::Float32,
        "Double" => DType::Float64,
        "Half" => DType::Float16,
        "Long" => DType::Int64,
        "Int" | "QInt32" => DType::Int32,
        "Short" => DType::Int16,
        "Char" | "QInt8" => DType::Int8,
        "Byte" | "QUInt8" | "Untyped" => DType::UInt8,
        "QUInt4x2" => DType::UInt4,
        "QUInt2x4" => DType::UInt2,
        "ComplexHalf" => DType::Complex32,
        "ComplexFloat" => DType::Complex64,
        "ComplexDouble" => DType::Complex128,
        name => named_dtype(&name.to_ascii_lowercase())?,
    })
}

/// PyTorch keeps each of its narrow integers in a whole byte, unlike our dtypes of the same names.
fn named_dtype(name: &str) -> Result<DType> {
    let known = DType::ALL.iter().find(|dtype| dtype.name() == name && dtype.bits() >= 8);
    known.copied().ok_or_else(|| unknown_dtype(name))
}

/// The dtype that has this number in the schema of `torch.export`.
pub(crate) fn schema_dtype(number: u64) -> Option<DType> {
    use DType::*;
    let early =
        [UInt8, Int8, Int16, Int32, Int64, Float16, Float32, Float64, Complex32, Complex64, Complex128, Bool, BFloat16];
    let late = [UInt16, Float8E4M3Fn, Float8E5M2, Float8E4M3Fnuz, Float8E5M2Fnuz, Float8E8M0Fnu, UInt32, UInt64];
    (1..).zip(early).chain((28..).zip(late)).find(|row| row.0 == number).map(|row| row.1)
}

/// The elements of `storage` with their signs flipped, as a lazily conjugated or negated tensor means them.
fn with_signs(storage: Storage, dtype: DType, conjugate: bool, negate: bool) -> Result<Storage> {
    ensure!(dtype.is_complex() || dtype.is_float(), Unsupported, "it is a lazy negation of {dtype}");
    let components = if dtype.is_complex() { 2 } else { 1 };
    let width = usize::from(dtype.bits() / 8) / components;
    Ok(Storage::deferred(storage.len(), move || {
        let mut bytes = storage.bytes()?.to_vec();
        let tops = bytes.chunks_exact_mut(width).filter_map(<[u8]>::last_mut).enumerate();
        tops.filter(|(at, _)| negate != (conjugate && at % components == 1)).for_each(|(_, top)| *top ^= 0x80);
        Ok(bytes.into())
    }))
}

impl<'a> Tensors<'a> {
    /// The storage with key K is the entry `folder/K`.
    pub fn new(pickle: &'a Pickle<'a>, entries: &'a dyn Entries, folder: &'a str, limits: &Limits) -> Self {
        let (storages, arrays, found) = Default::default();
        Self { pickle, entries, folder, limits: *limits, storages, arrays, found, bytes_seen: 0 }
    }

    /// The tensor that `id` is, if it is one. One that is valid but beyond us is an `Unsupported` error.
    pub fn get(&mut self, id: Id) -> Result<Option<Rc<Found>>> {
        self.wrapped(id, 0)
    }

    fn wrapped(&mut self, id: Id, depth: u32) -> Result<Option<Rc<Found>>> {
        if let Some(found) = self.found.get(&id) {
            return Ok(Some(Rc::clone(found)));
        }
        let found = match self.pickle.call(id) {
            Some((
                "numpy.core.multiarray" | "numpy._core.multiarray" | "numpy.core.numeric" | "numpy._core.numeric",
                ..,
            )) => self.arrays.get(self.pickle, id, &self.limits)?.map(Found::from),
            Some((module, name, arguments)) => self.rebuild((module, name), arguments, depth + 1)?,
            None => self.bare_storage(id)?.map(Found::from),
        };
        let found = found.map(Rc::new);
        self.found.extend(found.clone().map(|found| (id, found)));
        Ok(found)
    }

    fn inner(&mut self, id: Id, depth: u32) -> Result<Found> {
        self.wrapped(id, depth)?.map(Rc::unwrap_or_clone).ok_or_else(|| err!(Unsupported, "it wraps an unknown object"))
    }

    fn rebuild(&mut self, global: (&str, &str), arguments: &'a [Id], depth: u32) -> Result<Option<Found>> {
        ensure!(depth <= MAX_WRAPPERS, Format, "a tensor is wrapped more than {MAX_WRAPPERS} times");
        let ("torch._utils" | "torch._tensor" | "torch._export.serde.serialize", name) = global else {
            return Ok(None);
        };
        let argument =
            |at: usize| arguments.get(at).copied().ok_or_else(|| err!(Format, "{name} has too few arguments"));
        Ok(Some(match name {
            "_rebuild_tensor" | "_rebuild_tensor_v2" => self.strided(arguments, None, arguments.get(6))?.into(),
            "_rebuild_tensor_v3" => self.strided(arguments, Some(self.dtype(argument(6)?)?), arguments.get(7))?.into(),
            "_rebuild_parameter" | "_rebuild_parameter_with_state" => {
                let inner = self.inner(argument(0)?, depth)?;
                Found { is_parameter: true, state: inner.state.or(arguments.get(3).copied()), ..inner }
            }
            "_rebuild_device_tensor_from_cpu_tensor" | "_rebuild_device_tensor_from_numpy" => {
                let found = self.inner(argument(0)?, depth)?;
                let dtype = self.dtype(argument(1)?)?;
                ensure!(found.tensor.dtype() == dtype, Unsupported, "it is converted to {dtype} when it is loaded");
                found
            }
            "_rebuild_meta_tensor_no_storage" => {
                self.hollow(argument(0)?, argument(1)?, argument(2)?, "it was saved on the meta device")?.into()
            }
            "_rebuild_wrapper_subclass" => {
                self.hollow(argument(1)?, argument(2)?, argument(3)?, IN_PARTS)?.into_wrapper().into()
            }
            "_rebuild_from_type" | "_rebuild_from_type_v2" => {
                let pickle = self.pickle;
                let state = Some(argument(3)?);
                let call = pickle.global(argument(0)?).zip(pickle.sequence(argument(2)?));
                let (global, inner) = call.ok_or_else(|| malformed("constructor"))?;
                let found = self.rebuild(global, inner, depth + 1)?;
                let found = found.ok_or_else(|| err!(Unsupported, "it is a subclass with a constructor of its own"))?;
                let is_parameter = self.flag(state, "_is_param")? || found.is_parameter;
                // On the meta device a wrapper is written as any other subclass is, and only its parts tell.
                let is_tensor =
                    |entry: &[Id; 2]| matches!(pickle.call(entry[1]), Some(("torch._utils" | "torch._tensor", ..)));
                let is_wrapper = global.1 == "_rebuild_meta_tensor_no_storage"
                    && pickle.global(argument(1)?) != Some(("torch", "Tensor"))
                    && pickle.entries(argument(3)?).iter().any(is_tensor);
                let tensor =
                    if is_wrapper { Arc::unwrap_or_clone(found.tensor).into_wrapper().into() } else { found.tensor };
                Found { tensor, is_parameter, state, ..found }
            }
            "_reconstruct_fake_tensor" => {
                let is_parameter =
                    arguments.get(1).is_some_and(|&flag| matches!(self.pickle.get(flag), Item::Bool(true)));
                Found { is_parameter, ..self.fake(argument(0)?)?.into() }
            }
            "_rebuild_qtensor" => self.quantized(arguments, argument(4)?, depth)?,
            "_rebuild_sparse_tensor" => self.sparse(arguments, depth)?,
            "_rebuild_nested_tensor" => bail!(Unsupported, "it is made by {name}"),
            _ => return Ok(None),
        }))
    }

    fn look_at(&mut self, byte_count: usize) -> Result<()> {
        self.bytes_seen += byte_count as u64;
        self.limits.check_inflated_bytes(self.bytes_seen)
    }

    fn dtype(&self, id: Id) -> Result<DType> {
        named_dtype(self.pickle.global(id).ok_or_else(|| malformed("dtype"))?.1)
    }

    fn dims(&self, id: Id, what: &str) -> Result<Vec<i64>> {
        dims(self.pickle, id, what, &self.limits)
    }

    /// Whether a dict has `True` under `key`.
    fn flag(&mut self, dict: Option<Id>, key: &str) -> Result<bool> {
        let pickle = self.pickle;
        let Some(Item::Dict(entries)) = dict.map(|dict| pickle.get(pickle.untagged(dict))) else { return Ok(false) };
        let is_set =
            |&[name, value]: &[Id; 2]| pickle.str(name) == Some(key) && matches!(pickle.get(value), Item::Bool(true));
        self.look_at(size_of_val(&entries[..])).map(|()| entries.as_chunks().0.iter().any(is_set))
    }

    fn storage(&mut self, id: Id) -> Result<(Storage, DType)> {
        let pickle = self.pickle;
        let fields = if let Item::Persistent(inner) = pickle.get(id) { pickle.sequence(*inner) } else { None };
        let Some(&[_, class, key, _, count, ..]) = fields else { return Err(malformed("storage")) };
        let (Some((_, class)), Some(key), Some(count @ 0..)) =
            (pickle.global(class), pickle.str(key), pickle.int(count))
        else {
            return Err(malformed("storage"));
        };
        self.look_at(key.len())?;
        let dtype = storage_dtype(class)?;
        let folder = self.folder;
        let storage = match self.storages.get(key) {
            Some(storage) => storage.clone(),
            None => self.entries.storage(&format!("{folder}/{key}"))?,
        };
        self.storages.insert(key, storage.clone());
        let claimed = count as u128 * u128::from(dtype.bits().div_ceil(8));
        let there = storage.len();
        ensure!(claimed <= there.into(), Format, "{folder}/{key} should have {claimed} bytes, but has {there}");
        Ok((storage, dtype))
    }

    /// A storage that was saved by itself, as a vector.
    fn bare_storage(&mut self, id: Id) -> Result<Option<Tensor>> {
        let Item::Persistent(inner) = self.pickle.get(id) else { return Ok(None) };
        let Some(&[kind, _, _, _, count, ..]) = self.pickle.sequence(*inner) else { return Ok(None) };
        let (Some("storage"), Some(count)) = (self.pickle.str(kind), self.pickle.int(count)) else { return Ok(None) };
        let (storage, dtype) = self.storage(id)?;
        Tensor::dense(dtype, &[count], storage).map(Some)
    }

    /// The entries of the storages' folder that no tensor so far lies in.
    pub fn unused_storages(&self) -> Vec<&'a str> {
        let key = |name: &'a str| name.strip_prefix(self.folder)?.strip_prefix('/');
        let is_unused = |name: &&'a str| key(name).is_some_and(|key| !self.storages.contains_key(key));
        self.entries.names().into_iter().filter(is_unused).collect()
    }

    fn strided(&mut self, arguments: &[Id], dtype: Option<DType>, metadata: Option<&Id>) -> Result<Tensor> {
        let &[storage, offset, shape, strides, ..] = arguments else { return Err(malformed("layout")) };
        let (mut storage, stored) = self.storage(storage)?;
        let dtype = dtype.unwrap_or(stored);
        let conjugate = self.flag(metadata.copied(), "conj")?;
        let negate = self.flag(metadata.copied(), "neg")?;
        if conjugate || negate {
            storage = with_signs(storage, dtype, conjugate, negate)?;
        }
        let offset = self.pickle.int(offset).ok_or_else(|| malformed("offset"))?;
        Tensor::new(dtype, &self.dims(shape, "shape")?, &self.dims(strides, "strides")?, offset, storage)
    }

    fn hollow(&self, dtype: Id, shape: Id, strides: Id, why: &str) -> Result<Tensor> {
        let shape = self.dims(shape, "shape")?;
        let strides = self.dims(strides, "strides")?;
        Tensor::new(self.dtype(dtype)?, &shape, &strides, 0, Storage::absent(why))
    }

    /// Its description is the JSON that a `.pt2` graph has for a tensor.
    fn fake(&mut self, id: Id) -> Result<Tensor> {
        let pickle = self.pickle;
        let json = match (pickle.get(id), pickle.call(id)) {
            (Item::Bytes(bytes), _) => Some(*bytes),
            (_, Some(("_codecs", "encode", [text, ..]))) => pickle.str(*text).map(str::as_bytes),
            _ => None,
        };
        let json = json.unwrap_or_default();
        self.look_at(json.len())?;
        let meta: serde_json::Value = serde_json::from_slice(json).map_err(|_| malformed("description"))?;
        let dims = |key: &str| -> Result<Vec<i64>> {
            let dims = meta[key].as_array().ok_or_else(|| malformed(key))?;
            self.limits.check_rank(dims.len())?;
            dims.iter().map(|dim| dim["as_int"].as_i64().ok_or_else(|| malformed(key))).collect()
        };
        let number = meta["dtype"].as_u64().ok_or_else(|| malformed("dtype"))?;
        let dtype = schema_dtype(number).ok_or_else(|| unknown_dtype(&format!("number {number}")))?;
        Tensor::new(dtype, &dims("sizes")?, &dims("strides")?, 0, Storage::absent("it was saved as a fake tensor"))
    }

    fn quantized(&mut self, arguments: &[Id], scheme: Id, depth: u32) -> Result<Found> {
        let integers = self.strided(arguments, None, None)?;
        let why = "it is quantized; its data is in the weights int_repr, scale and zero_point below it";
        let whole = Tensor::new(integers.dtype(), integers.shape(), integers.strides(), 0, Storage::absent(why))?;
        let mut parts = vec![("int_repr", Arc::new(integers))];
        let values = self.pickle.sequence(scheme).ok_or_else(|| malformed("quantization"))?.iter().skip(1);
        for (part, &id) in ["scale", "zero_point", "axis"].into_iter().zip(values) {
            let scalar = |dtype, bytes: [u8; 8]| Tensor::dense(dtype, &[], Storage::new(bytes.to_vec().into(), None));
            let tensor = match self.pickle.get(id) {
                Item::Float(number) => scalar(DType::Float64, number.to_le_bytes())?.into(),
                Item::Int(number) => scalar(DType::Int64, number.to_le_bytes())?.into(),
                _ => self.inner(id, depth)?.tensor,
            };
            parts.push((part, tensor));
        }
        Ok(Found { parts, ..whole.into_wrapper().into() })
    }

    /// Python writes `(layout, (tensors..., shape, ...))`, and TorchScript `(layout, shape, flag, tensors..., hooks)`.
    fn sparse(&mut self, arguments: &'a [Id], depth: u32) -> Result<Found> {
        let fields =
            if let [_, data] = arguments { self.pickle.sequence(*data).unwrap_or_default() } else { arguments };
        let mut tensors = Vec::new();
        let mut shape = None;
        for &field in fields.iter().take(8) {
            match self.wrapped(field, depth)? {
                Some(found) => tensors.push(Arc::clone(&found.tensor)),
                None => shape = shape.or(self.dims(field, "shape").ok()),
            }
        }
        let (names, values): (&[_], _) = match &tensors[..] {
            [_, values] => (&["indices", "values"], values),
            [_, _, values] => (&["compressed_indices", "plain_indices", "values"], values),
            _ => return Err(malformed("sparse layout")),
        };
        let storage = Storage::absent("it is sparse; its data is in the weights named below it");
        let whole = Tensor::dense(values.dtype(), &shape.ok_or_else(|| malformed("shape"))?, storage)?;
        Ok(Found { parts: names.iter().copied().zip(tensors).collect(), ..whole.into_wrapper().into() })
    }
}
