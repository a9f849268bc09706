//! TFLite models, as TFLite Micro runs them: a flatbuffer in, a graph and its weights out, and back.

mod encode;
mod file;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod graph;
mod head;
pub(crate) mod kernels;
mod offline;
mod quantization;
mod schema;
mod table;
mod weights;
mod write;

use bytes::Bytes;
use file::File;
pub use file::SignatureDef;
pub(crate) use offline::prepare;
pub use offline::{Report, Stored};
pub use quantization::Quantization;
use rustc_hash::FxHashMap;

use super::Loaded;
use crate::error::{Result, err, listing};
use crate::ir::{Value, ValueId};
use crate::limits::Limits;

/// A file, and the way back to it from the origins of nodes and values.
#[derive(Debug)]
pub(crate) struct Source {
    file: File,
    /// The subgraph that is the top level.
    root: usize,
    /// The subgraph and index of each value's tensor. A resource variable has none.
    tensors: FxHashMap<ValueId, (usize, usize)>,
    /// Likewise for the operator of each node, by the node's index.
    operators: Vec<(usize, usize)>,
}

impl Source {
    pub(crate) fn signatures(&self) -> &[SignatureDef] {
        &self.file.signatures
    }

    fn tensor(&self, value: &Value) -> Option<&file::TensorDef> {
        let &(subgraph, index) = self.tensors.get(&value.origin?)?;
        Some(&self.file.subgraphs[subgraph].tensors[index])
    }

    pub(crate) fn is_scaled_by_channel(&self, value: &Value) -> bool {
        self.tensor(value).is_some_and(|tensor| kernels::is_scaled_by_channel(&self.file, tensor))
    }

    /// That of the tensor which a value is, or is a piece of.
    pub(crate) fn quantization(&self, value: &Value) -> Result<Option<Quantization>> {
        let Some(whole) = self.tensor(value) else { return Ok(None) };
        let found = Quantization::of(self.file.table(whole.position))?;
        found.map(|found| found.of_part(&whole.shape, value.weight())).transpose()
    }
}

/// Reads the subgraph of the signature `key`, or else the first, which is the one that TFLite Micro runs.
pub(crate) fn read(bytes: Bytes, key: Option<&str>, limits: &Limits) -> Result<Loaded> {
    let file = File::parse(bytes, limits)?;
    let keys = || file.signatures.iter().map(|signature| &signature.key);
    let chosen = |key: &str| {
        let found = file.signatures.iter().find(|signature| signature.key == key);
        found.ok_or_else(|| err!(NotFound, "there is no signature {key:?}; the signatures are {}", listing(keys())))
    };
    let root = key.map(chosen).transpose()?.map_or(0, |signature| signature.subgraph);
    let mut warnings = Vec::new();
    if key.is_none() && file.signatures.iter().any(|signature| signature.subgraph != 0) {
        warnings.push(format!("only the first subgraph is read; the programs are the signatures {}", listing(keys())));
    }
    let producer = table::Table::root(&file.bytes)?.text(schema::model::DESCRIPTION)?;
    Ok(Loaded { producer, warnings, ..graph::read(file, root, limits)? })
}
