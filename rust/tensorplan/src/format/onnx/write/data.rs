//! Where the elements of tensors go: into the model, or into one data file beside it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use indexmap::IndexMap;

use super::tag;
use super::wire::{self, Message, all, int, none};
use crate::error::{Result, ensure, err};
use crate::format::onnx::external::{self, Location};
use crate::format::onnx::proto::{self, decode};
use crate::format::output::Output;
use crate::ir::{Fact, Tensor, layout};
use crate::limits::Limits;
use crate::ops::onnx::{code_of, dtype_of};

/// Smaller tensors stay in the model, where shape inference can read them.
const SMALLEST_MOVED: usize = 1024;

/// The messages in which a tensor can lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Model,
    Training,
    Function,
    Graph,
    Node,
    Attribute,
    Sparse,
    Tensor,
}

impl Holder {
    fn inner(self, field: u32) -> Option<Self> {
        Some(match (self, field) {
            (Self::Model, tag::MODEL_TRAINING) => Self::Training,
            (Self::Model, tag::MODEL_FUNCTION) => Self::Function,
            (Self::Model, tag::MODEL_GRAPH)
            | (Self::Training, tag::TRAINING_INITIALIZATION | tag::TRAINING_ALGORITHM)
            | (Self::Attribute, tag::ATTRIBUTE_GRAPH | tag::ATTRIBUTE_GRAPHS) => Self::Graph,
            (Self::Function, tag::FUNCTION_NODE) | (Self::Graph, tag::GRAPH_NODE) => Self::Node,
            (Self::Function, tag::FUNCTION_DEFAULT) | (Self::Node, tag::NODE_ATTRIBUTE) => Self::Attribute,
            (Self::Graph, tag::GRAPH_SPARSE_INITIALIZER)
            | (Self::Attribute, tag::ATTRIBUTE_SPARSE | tag::ATTRIBUTE_SPARSES) => Self::Sparse,
            (Self::Graph, tag::GRAPH_INITIALIZER)
            | (Self::Attribute, tag::ATTRIBUTE_TENSOR | tag::ATTRIBUTE_TENSORS)
            | (Self::Sparse, tag::SPARSE_VALUES | tag::SPARSE_INDICES) => Self::Tensor,
            _ => return None,
        })
    }
}

/// The files that hold a model's external data, relative to its folder and sorted. A part that the reader had no need
/// of may be damaged, and is passed over.
pub(crate) fn external_files(model: &Bytes) -> Vec<PathBuf> {
    let mut files = BTreeSet::new();
    let mut waiting = vec![(Holder::Model, model.clone())];
    while let Some((holder, message)) = waiting.pop() {
        if holder == Holder::Tensor {
            let tensor = decode(&message).ok().filter(proto::Tensor::is_external);
            files.extend(tensor.and_then(|tensor| Location::of(&tensor).ok()).map(|location| location.file));
        } else {
            let fields = wire::fields(&message).unwrap_or_default();
            waiting.extend(fields.into_iter().filter_map(|field| holder.inner(field.tag).zip(field.content)));
        }
    }
    files.into_iter().collect()
}

/// Where a tensor's elements are now. Tensors with the same origin are tied, and stay so.
#[derive(PartialEq, Eq, Hash)]
enum Origin {
    Memory { address: usize, length: u64 },
    File { name: PathBuf, offset: u64, length: u64 },
}

struct Placed {
    offset: u64,
    /// The elements, unless they are in a file.
    bytes: Bytes,
}

pub(super) struct Data<'a> {
    /// The name of the data file. Without one, every tensor stays where it is.
    file: Option<&'a str>,
    limits: &'a Limits,
    placed: IndexMap<Origin, Placed>,
    end: u64,
}

impl<'a> Data<'a> {
    pub(super) fn new(file: Option<&'a str>, limits: &'a Limits) -> Self {
        Self { file, limits, placed: IndexMap::new(), end: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.placed.is_empty()
    }

    /// A message of the source, with the tensors in it moved to where they belong.
    pub(super) fn copy(&mut self, holder: Holder, message: &Bytes) -> Result<Message> {
        self.copy_within(holder, message, 0)
    }

    fn copy_within(&mut self, holder: Holder, message: &Bytes, depth: usize) -> Result<Message> {
        self.limits.check_nesting_depth(depth)?;
        let depth = depth + usize::from(holder == Holder::Graph);
        match holder {
            _ if self.file.is_none() => Ok(message.into()),
            Holder::Tensor => self.copy_tensor(message, None),
            _ => wire::edit(message, |field, content| {
                holder.inner(field).map(|inner| self.copy_within(inner, content, depth)).transpose()
            }),
        }
    }

    /// A tensor of the source, perhaps under another name.
    pub(super) fn copy_tensor(&mut self, message: &Bytes, name: Option<&str>) -> Result<Message> {
        let tensor: proto::Tensor = decode(message)?;
        let mut changes = Vec::from_iter(name.map(|name| wire::one(tag::TENSOR_NAME, name)));
        let moved = match &tensor.raw_data {
            _ if self.file.is_none() => None,
            _ if tensor.is_external() => Some(self.move_external(&tensor)?),
            Some(raw) => self.move_raw(raw)?,
            None => None,
        };
        changes.extend(moved.into_iter().flatten());
        wire::replace(message, changes)
    }

    /// A tensor that the source does not have.
    pub(super) fn new_tensor(&mut self, tensor: &Tensor, name: Option<&str>) -> Result<Message> {
        let dtype = tensor.dtype();
        let code = code_of(dtype).filter(|_| dtype != crate::DType::String);
        let code = code.ok_or_else(|| err!(Unsupported, "a new tensor of {dtype} cannot be written in ONNX"))?;
        let fact = Fact::of_tensor(tensor);
        let is_dense = layout::same_strides(&fact, &fact.clone().contiguous());
        ensure!(is_dense, Unsupported, "a tensor must be row-major in ONNX");
        let raw = tensor.data()?;
        let dims = tensor.shape().iter().fold(Message::default(), |dims, &dim| dims.with_int(tag::TENSOR_DIM, dim));
        let header = dims.with_int(tag::TENSOR_DTYPE, code).and(Message::repeated(tag::TENSOR_NAME, name));
        Ok(match self.move_raw(&raw)? {
            Some(moved) => moved.into_iter().fold(header, |message, (_, fields)| message.and(fields)),
            None => header.with(tag::TENSOR_RAW_DATA, &raw),
        })
    }

    fn move_raw(&mut self, raw: &Bytes) -> Result<Option<[(u32, Message); 3]>> {
        let origin = Origin::Memory { address: raw.as_ptr().addr(), length: raw.len() as u64 };
        let moves = self.file.is_some() && raw.len() >= SMALLEST_MOVED;
        moves.then(|| self.place(origin, raw.clone())).transpose()
    }

    fn move_external(&mut self, tensor: &proto::Tensor) -> Result<[(u32, Message); 3]> {
        let Location { file: name, offset, length } = Location::of(tensor)?;
        let by_shape = || {
            let fact = Fact::tensor(dtype_of(tensor.data_type.into()), tensor.dims.iter().copied());
            u64::try_from(layout::bytes_of(&fact.numel(), fact.dtype?).as_int()?).ok()
        };
        let length = length.or_else(by_shape).ok_or_else(|| err!(Format, "a tensor in {name:?} has no valid size"))?;
        self.place(Origin::File { name, offset, length }, Bytes::new())
    }

    /// Finds room in the data file, and gives the fields by which a tensor refers to it.
    fn place(&mut self, origin: Origin, bytes: Bytes) -> Result<[(u32, Message); 3]> {
        let (Origin::Memory { length, .. } | Origin::File { length, .. }) = origin;
        let offset = match self.placed.get(&origin) {
            Some(placed) => placed.offset,
            None => {
                // A runtime can map a tensor that starts on a page, and Windows maps by 64 KiB.
                let start = self.end.checked_next_multiple_of(if length >= 1 << 20 { 1 << 16 } else { 64 });
                let room = start.and_then(|start| Some(start..start.checked_add(length)?));
                let room = room.ok_or_else(|| err!(Overflow, "the size of the external data overflows 64 bits"))?;
                self.placed.insert(origin, Placed { offset: room.start, bytes });
                self.end = room.end;
                room.start
            }
        };
        let entry = |key: &str, value: &str| Message::default().with(tag::ENTRY_KEY, key).with(tag::ENTRY_VALUE, value);
        let entries = [
            entry("location", self.file.unwrap_or_default()),
            entry("offset", &offset.to_string()),
            entry("length", &length.to_string()),
        ];
        Ok([none(tag::TENSOR_RAW_DATA), all(tag::TENSOR_EXTERNAL_DATA, entries), int(tag::TENSOR_DATA_LOCATION, 1)])
    }

    /// Writes the data file. `model` is the source's path, which its own data files lie beside.
    pub(super) fn write(&self, output: &mut Output, model: Option<&Path>) -> Result<()> {
        let mut open = None;
        let mut written = 0;
        for (origin, Placed { offset: start, bytes }) in &self.placed {
            output.put(&vec![0; (start - written) as usize])?;
            let (Origin::Memory { length, .. } | Origin::File { length, .. }) = origin;
            written = start + length;
            let Origin::File { name, offset, length: 1.. } = origin else {
                output.put(bytes)?;
                continue;
            };
            let model =
                model.ok_or_else(|| err!(NoData, "weights are in the file {name:?}: open the model by its path"))?;
            // A model may have a file for each tensor, and more of them than a process can have open.
            let (file, size) = match open.take() {
                Some((last, opened)) if last == name => opened,
                _ => external::open(model, name)?,
            };
            output.copy(&file, *offset..external::end_within(name, size, *offset, *length)?)?;
            open = Some((name, (file, size)));
        }
        Ok(())
    }
}
